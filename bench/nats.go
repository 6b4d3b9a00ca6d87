package main

import (
	watermillnats "github.com/ThreeDotsLabs/watermill-nats/v2/pkg/nats"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/backends/nats"
)

var onNATS = linked{name: "NATS", transport: nats.Transport}

// stockNATS has one durable consumer for all the handlers. Like Millrace, it does not wait for the server to confirm an ack.
func stockNATS(*lab) (message.Publisher, message.Subscriber) {
	subscriber := must(watermillnats.NewSubscriber(watermillnats.SubscriberConfig{
		URL: onNATS.url(), QueueGroupPrefix: "work", JetStream: watermillnats.JetStreamConfig{AutoProvision: true, DurablePrefix: "work", AckAsync: true},
	}, silent))
	return must(watermillnats.NewPublisher(watermillnats.PublisherConfig{URL: onNATS.url()}, silent)), subscriber
}
