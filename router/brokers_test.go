//go:build integration && brokers

package router_test

import (
	"path"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
)

// With this file's build tag, these tests run on Kafka and RocketMQ. They are the ones whose outcome a transport can change.
func TestBrokersKeepThePromises(t *testing.T) {
	t.Parallel()
	for _, test := range []func(*testing.T){
		TestEachHandlerTakesEffectOnce, TestPoisonKeepsEveryAttemptAndReplaysToOneHandler, TestConcurrencyIsReachedAndNotPassed,
		TestAHandlerReadsItsMessageFromTheContext, TestBytesArriveUntouched, TestAHandlerTakesOnlyItsTags, TestVersions, TestAHandlerLearnsTheRoutingKey,
		TestAMessageWaitsForItsFirstSubscriber, TestUnroutableMessagesAreSendErrorsUnlessOptional, TestADelayedMessageWaitsAndCanBeCancelled,
		TestPreparedMessagesArriveOnlyIfCommitted, TestALateMessageIsCompensatedAndItsKeyGoesOn, TestOneTraceRunsFromTheCommitThroughRetriesAndReplay,
		TestOrderHoldsAcrossInstancesRetriesAndStops, TestPoisonHoldsItsKeyUntilItIsReplayedOrDiscarded, TestKeysRunInParallel, TestEventsOfAStreamShareOneOrder,
		TestAStopLetsARunningHandlerFinish, TestAStopCostsNoAttempt, TestAStopInAKeysBacklogRepeatsNothing,
		TestMessagesInAnOutageHoldUpNoOther, TestFailingMessagesHoldUpNoOther, TestAHandlerThatIgnoresItsTimeoutHoldsUpNoOther,
		TestAnOrderedBacklogStaysInTheTransport, TestAPausedHandlerLeavesItsBacklogInTheTransport, TestAHeldKeyLeavesRoomForOthers,
		TestABackfillComesFirstAndLeavesNoGap, TestEachTickIsPublishedOnceOverAllInstances,
		TestNoWayToPublishStoresPlaintext, TestATopicThatIsSealedInCodeNeedsOnlyKeys, TestCiphertextIsNeverAHandlersValue,
		TestWhatDoesNotOpenIsPoisonAndStopsNoOther, TestATombstoneArrivesAsNil,
	} {
		name := runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name()
		t.Run(strings.TrimPrefix(path.Ext(name), "."), test)
	}
}

func TestBrokersCanBeSwitched(t *testing.T) {
	t.Parallel()
	switchThrough(newShop(t, testenv.NewDatabase(t, "postgres"), "sql"), "amqp", "kafka", "rocketmq", "sql", "kafka")
}

func TestBrokersMayBeDownAtStartUp(t *testing.T) {
	everywhere(t, func(s *shop) {
		url, link := testenv.LinkBroker(s, s.cfg.Transport.Kind)
		s.cfg.Transport.URL = url
		link.Cut()
		r := s.router()
		s.topic.Handle(r, "stock", recorder("stock"))
		s.topic.Handle(r, "coupon", recorder("coupon"))
		s.run(r)
		s.publishAll(r, 3, nil)
		link.Heal()
		s.expect("stock", upTo(3)...)
		s.expect("coupon", upTo(3)...)
	})
}

func TestBrokersCarryTheLargestPayload(t *testing.T) {
	everywhere(t, func(s *shop) {
		large, payload := router.NewTopic[[]byte](s.topic.Name()), []byte(strings.Repeat("x", 4<<20))
		r := s.router()
		s.topic.Handle(r, "stock", recorder("stock"))
		s.run(r)
		s.inOwnTx(func(tx outbox.Tx) error { return large.Publish(s.Context(), r, tx, payload) })
		s.publish(r, 1)

		s.expect("stock", 1)
		dead := s.awaitPoison(r, poison.Open, 1)[0] // it is no JSON
		assert.Equal(s, "stock", dead.Handler)
		require.Len(s, dead.Message.Payload, len(payload))
	})
}

// Not parallel, so that every goroutine is its own.
func TestBrokersLeakNothing(t *testing.T) {
	for _, kind := range testenv.Transports() {
		t.Run(kind, func(t *testing.T) {
			s := newShop(t, testenv.NewDatabase(t, "sqlite"), kind)
			before := goleak.IgnoreCurrent()
			s.startAndStop(10)
			goleak.VerifyNone(t, before)
		})
	}
}
