package main

import (
	wnats "github.com/ThreeDotsLabs/watermill-nats/v2/pkg/nats"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/backends/nats"
)

var onNATS = linked{name: "NATS", transport: nats.Transport}

// stockNATS has one durable consumer for all the handlers. Like Millrace, it does not wait for the server to confirm an ack.
func stockNATS(l *lab) (message.Publisher, message.Subscriber) {
	subscriber := must(wnats.NewSubscriber(wnats.SubscriberConfig{
		URL: onNATS.url(), QueueGroupPrefix: "work", JetStream: wnats.JetStreamConfig{AutoProvision: true, DurablePrefix: "work", AckAsync: true},
	}, silent))
	return must(wnats.NewPublisher(wnats.PublisherConfig{URL: onNATS.url()}, silent)), subscriber
}
