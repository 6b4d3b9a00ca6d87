package amqp

import (
	"fmt"

	"github.com/ThreeDotsLabs/watermill"
	stock "github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"
	"github.com/rabbitmq/amqp091-go"
)

// A policy's TTL wins over a queue's arguments, and a policy for a service's queues usually matches
// names that start with the service. So dead letters wait in a protected queue with another name.
//
// The plain queue, which is named like the dead-letter exchange, keeps the arguments that earlier
// releases declare. It is always read. It is bound only if the user may not declare the protected one.

// deadLetterName names a service's dead-letter exchange and its plain queue. No handler's default queue can have it.
func deadLetterName(service string) string { return service + "/dead/letters" }

func protectedName(service string) string { return "millrace/dead-letters/" + service }

// protectedArguments guard against a policy that matches the protected queue too. A full queue rejects,
// so the letter stays in the handler's queue. What expires is sent to an exchange that does not exist,
// and a quorum queue keeps such a message until an operator creates the exchange.
func protectedArguments(service, kind string) amqp091.Table {
	args := typeArguments(kind, 0)
	args["x-overflow"] = rejectPublish
	// With this argument the broker also checks that the user may read the queue.
	args["x-dead-letter-exchange"] = protectedName(service)
	if kind == quorum {
		args["x-dead-letter-strategy"] = "at-least-once"
	}
	return args
}

// deadLetterState is what this process knows about one service's dead letters.
type deadLetterState struct {
	unprotected bool // the user may not declare the protected queue
	collecting  bool // this process reads the protected queue
}

func (t *topology) deadLetterState(service string) deadLetterState {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.deadLetters[service]
}

// declareDeadLetters creates the service's dead-letter exchange, and the queue that collects from it.
func (t *topology) declareDeadLetters(conn *connection, ch *amqp091.Channel, service string) error {
	if err := (Topic{Exchange: deadLetterName(service), ExchangeType: amqp091.ExchangeFanout}).declare(ch); err != nil {
		return err
	}
	if !t.deadLetterState(service).unprotected {
		err := conn.onChannel(func(ch *amqp091.Channel) error {
			if _, err := ch.QueueDeclare(protectedName(service), true, false, false, false, protectedArguments(service, t.cfg.QueueType)); err != nil {
				return err
			}
			return t.bindDeadLetters(ch, service)
		})
		if !isDenial(err) {
			return err
		}
		// Only the protected queue is forbidden if this works.
		if err := t.bindPlainQueue(ch, service); err != nil {
			return err
		}
		t.giveUpProtection(service, err)
		return nil
	}
	return t.bindPlainQueue(ch, service)
}

func (t *topology) bindPlainQueue(ch *amqp091.Channel, service string) error {
	name := deadLetterName(service)
	cfg := stock.NewDurablePubSubConfig("", nil)
	cfg.Queue.Arguments = typeArguments(t.cfg.QueueType, 0)
	return cfg.TopologyBuilder.BuildTopology(ch, name, name, cfg, watermill.NopLogger{})
}

func (t *topology) declarePlainQueue(ch *amqp091.Channel, service string) error {
	_, err := ch.QueueDeclare(deadLetterName(service), true, false, false, false, typeArguments(t.cfg.QueueType, 0))
	return err
}

// giveUpProtection lasts until a restart, so that the broker's log does not fill with refusals.
func (t *topology) giveUpProtection(service string, cause error) {
	t.mu.Lock()
	was := t.deadLetters[service]
	t.deadLetters[service] = deadLetterState{unprotected: true}
	t.mu.Unlock()
	if !was.unprotected {
		t.cfg.Logger.Warn("dead letters wait in a queue that the service's policies may match", "queue", deadLetterName(service),
			"fix", fmt.Sprintf("grant configure, write and read on %q, and restart", protectedName(service)), "error", cause)
	}
}

func (t *topology) startCollecting(service string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	state := t.deadLetters[service]
	state.collecting = !state.unprotected
	t.deadLetters[service] = state
}

// bindDeadLetters binds the queue that is in use. An earlier release binds the plain queue again for as
// long as it runs. Both queues then get each letter, and the poison store drops the second copy.
func (t *topology) bindDeadLetters(ch *amqp091.Channel, service string) error {
	name, state := deadLetterName(service), t.deadLetterState(service)
	if state.unprotected {
		return bind(ch, name, "", name)
	}
	if err := bind(ch, protectedName(service), "", name); err != nil || !state.collecting {
		return err
	}
	return unbind(ch, name, "", name)
}
