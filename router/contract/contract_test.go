package contract

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	watermill "github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/millrace-go/millrace/internal/codec"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/protobuf"
	"github.com/millrace-go/millrace/router/routertest"
	"github.com/millrace-go/millrace/saga"
)

// A service registers its handlers, and returns the topics that it publishes.
type service func(r *router.Router) []Topic

func sends(topics ...Topic) service { return func(*router.Router) []Topic { return topics } }

func handles[T any](topic router.Topic[T]) service {
	return func(r *router.Router) []Topic {
		topic.Handle(r, "ledger", nothing[T])
		return nil
	}
}

func asks[Q, A any]() router.Request[Q, A] { return router.NewRequest[A](paid[Q]()) }

func answers[Q, A any](q router.Request[Q, A]) service {
	return func(r *router.Router) []Topic {
		q.Handle(r, "bank", func(context.Context, *sql.Tx, Q) (answer A, _ error) { return answer, nil })
		return nil
	}
}

func sagaAnswers[A any](r *router.Router) []Topic {
	sg := saga.New[oneField](r, "checkout")
	saga.Start(sg, paid[int](), strconv.Itoa, func(context.Context, *saga.Instance[oneField], int) error { return nil })
	saga.Answer(sg, asks[int, A](), func(oneField) (answer A) { return answer })
	return nil
}

func batches[T any](r *router.Router) []Topic {
	paid[T]().HandleBatch(r, "ledger", nothing[[]T])
	return nil
}

func nothing[T any](context.Context, *sql.Tx, T) error { return nil }

func paid[T any]() router.Topic[T] { return router.NewTopic[T]("paid") }

func upcast[Old, New any]() router.Upcaster {
	return router.Upcast(func(Old) (converted New, _ error) { return converted, nil })
}

func (s service) check(t *testing.T, file string, mayWrite bool) error {
	r := routertest.New(t, router.Config{Service: "shop"}).Router
	return check(file, r, s(r), mayWrite)
}

// commit returns the file of a service's document.
func (s service) commit(t *testing.T) string {
	file := filepath.Join(t.TempDir(), "api", "asyncapi.yaml")
	require.ErrorContains(t, s.check(t, file, true), "is now written")
	return file
}

func read(t *testing.T, file string) string {
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	return string(text)
}

func keeps[S any](version int, upcasters ...router.Upcaster) service {
	return func(r *router.Router) []Topic {
		saga.New[S](r, "checkout").Version(version, upcasters...)
		return nil
	}
}

// euros writes itself as a string.
type euros struct{ text string }

func (e euros) MarshalJSON() ([]byte, error)     { return json.Marshal(e.text) }
func (e *euros) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &e.text) }

var (
	account    = router.NewStream("account")
	stamp      = paid[*timestamppb.Timestamp]().WithCodec(protobuf.Codec[*timestamppb.Timestamp]{})
	duration   = paid[*durationpb.Duration]().WithCodec(protobuf.Codec[*durationpb.Duration]{})
	binary     = paid[oneField]().WithCloudEvents(router.CloudEvents{Source: "/shop"})
	structured = paid[oneField]().WithCloudEvents(router.CloudEvents{Source: "/shop", Structured: true})
	second     = paid[renamed]().WithVersion(2, upcast[twoFields, renamed]())
)

func TestChanges(t *testing.T) {
	t.Parallel()
	two := sends(paid[twoFields]())
	for name, c := range map[string]struct {
		before, after service
		breaks        string
	}{
		"a new field":                     {sends(paid[oneField]()), two, ""},
		"a new topic":                     {two, sends(paid[twoFields](), router.NewTopic[int]("other")), ""},
		"a pointer for tombstones":        {two, sends(paid[*twoFields]()), ""},
		"sealing":                         {two, sends(paid[twoFields]().Sealed()), "it is now sealed"},
		"a renamed field":                 {two, sends(paid[renamed]()), `paid.v1: stored messages: the field "C" is read, and is not written. The reader does not know ["B"]`},
		"a removed field":                 {two, sends(paid[oneField]()), `readers: the field "B" is read, and is not written`},
		"a field that a consumer drops":   {handles(paid[twoFields]()), handles(paid[oneField]()), ""},
		"a field that a consumer renames": {handles(paid[twoFields]()), handles(paid[renamed]()), "stored messages"},
		"a wider number":                  {sends(paid[field[int32]]()), sends(paid[field[int64]]()), `readers: the field "V" is written as int64, and read as int32`},
		"a consumer's wider number":       {handles(paid[field[int32]]()), handles(paid[field[int64]]()), ""},
		"a new pointer":                   {two, sends(paid[withPointer]()), `readers: the field "B" can be null`},
		"a new omitempty":                 {two, sends(paid[withOmitted]()), `readers: the field "B" can be left out`},
		"bytes for text":                  {handles(paid[field[[]byte]]()), handles(paid[field[string]]()), "is written as base64, and read as string"},
		"another type that writes itself": {sends(paid[field[euros]]()), sends(paid[field[big.Int]]()), "is written as contract.euros, and read as big.Int"},
		"a change deep inside":            {sends(paid[field[[]map[string]twoFields]]()), sends(paid[field[[]map[string]oneField]]()), `"V[][].B"`},
		"a version with its upcaster":     {two, sends(second), ""},
		"a version alone":                 {two, sends(paid[renamed]().WithVersion(2)), "has version 2, and no upcaster from this one"},
		"an upcaster of another type":     {two, sends(paid[renamed]().WithVersion(2, upcast[renamed, renamed]())), "its upcaster cannot read it"},
		"an upcaster to another type":     {two, sends(paid[renamed]().WithVersion(2, upcast[twoFields, twoFields]())), "does not write version 2"},
		"a dropped upcaster":              {sends(second), sends(paid[renamed]().WithVersion(2)), "no upcaster from this one"},
		"a lower version":                 {sends(second), two, "has gone back to version 1"},
		"a removed event":                 {sends(router.NewEvent[int](account, "opened")), sends(router.NewEvent[int](account, "closed")), "no longer has event opened of account"},
		"plaintext":                       {sends(paid[int]().Sealed()), sends(paid[int]()), "no longer sealed"},
		"bytes":                           {two, sends(paid[[]byte]()), "no longer has a schema"},
		"protobuf":                        {two, sends(stamp), `read as "application/protobuf; messageType=google.protobuf.Timestamp"`},
		"protobuf in a new version":       {two, sends(stamp.WithVersion(2, func(p []byte) ([]byte, error) { return p, nil })), ""},
		"another protobuf message":        {sends(stamp), sends(duration), "google.protobuf.Duration"},
		"binary CloudEvents":              {sends(paid[oneField]()), sends(binary), ""},
		"structured CloudEvents":          {sends(paid[oneField]()), sends(structured), "need WithCloudEvents first"},
		"another source":                  {sends(binary), sends(binary.WithCloudEvents(router.CloudEvents{Source: "/till"})), "take effect again"},
		"a saga's new field":              {keeps[oneField](1), keeps[twoFields](1), ""},
		"a saga's renamed field":          {keeps[twoFields](1), keeps[renamed](1), "saga.shop.checkout.state.v1: stored messages"},
		"a saga's version alone":          {keeps[twoFields](1), keeps[renamed](2), "no upcaster"},
		"a saga's version with upcaster":  {keeps[twoFields](1), keeps[renamed](2, upcast[twoFields, renamed]()), ""},
		"a batch handler's renamed field": {batches[twoFields], batches[renamed], "paid.v1: stored messages"},
		"a request's renamed field":       {answers(asks[twoFields, int]()), answers(asks[renamed, int]()), "paid.v1: stored messages"},
		"an answer's new field":           {answers(asks[int, oneField]()), answers(asks[int, twoFields]()), ""},
		"an answer's removed field":       {answers(asks[int, twoFields]()), answers(asks[int, oneField]()), "paid.answer.v1: readers"},
		"an answer's new version":         {answers(asks[int, twoFields]()), answers(asks[int, renamed]().WithVersion(2, upcast[twoFields, renamed]())), ""},
		"no more answers":                 {answers(asks[int, int]()), handles(paid[int]()), "no longer has the answer to paid"},
		"a stored answer":                 {sends(asks[int, twoFields]()), sends(asks[int, renamed]()), "paid.answer.v1: stored messages"},
		"a saga's answer":                 {sagaAnswers[twoFields], sagaAnswers[oneField], "paid.answer.v1: readers"},
		"two types of answer":             {two, sends(asks[int, int](), asks[int, string]()), "the answer to paid has two types"},
		"two types":                       {two, sends(paid[twoFields](), paid[oneField]()), "two types"},
		"a raw handler is no upcaster": {two, func(r *router.Router) []Topic {
			r.HandleRaw("audit", "paid", func(*watermill.Message) ([]*watermill.Message, error) { return nil, nil })
			return []Topic{paid[renamed]().WithVersion(2)}
		}, "no upcaster"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			file := c.before.commit(t)
			committed := read(t, file)
			r := routertest.New(t, router.Config{Service: "shop"}).Router
			published := c.after(r)
			err := check(file, r, published, true)
			if c.breaks != "" {
				require.ErrorContains(t, err, c.breaks)
				require.Equal(t, committed, read(t, file), "so the next run fails too")
				return
			}
			require.ErrorContains(t, err, "is now written")
			require.NoError(t, check(file, r, published, false))
		})
	}
}

type recorder struct {
	testing.TB
	failures []string
}

func (r *recorder) Errorf(format string, args ...any) {
	r.failures = append(r.failures, fmt.Sprintf(format, args...))
}

func TestCINeverWrites(t *testing.T) {
	t.Setenv("CI", "true")
	r, failed := routertest.New(t, router.Config{Service: "shop"}).Router, &recorder{TB: t}
	missing, stale := filepath.Join(t.TempDir(), "asyncapi.yaml"), sends(paid[oneField]()).commit(t)
	for _, file := range []string{missing, missing, stale, stale} {
		Check(failed, file, r, paid[twoFields]())
	}
	Reads(failed, missing, paid[twoFields]())
	assert.Len(t, failed.failures, 5)
	assert.NoFileExists(t, missing)
}

func TestEditedFiles(t *testing.T) {
	t.Parallel()
	file, r := sends(second).commit(t), routertest.New(t, router.Config{Service: "shop"}).Router
	committed := read(t, file)
	after := func(text string, topic Topic) error {
		require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
		return check(file, r, []Topic{topic}, true)
	}
	assert.NoError(t, after("\uFEFF"+strings.ReplaceAll(committed, "\n", "\r\n"), second))
	assert.NoError(t, after(strings.Replace(committed, "title: shop", "title: The shop\n  description: Ours", 1), second))
	assert.ErrorContains(t, after("", second), "did not write this document")
	assert.ErrorContains(t, after("<<<<<<< HEAD\n"+committed, second), "finish a merge")
	assert.ErrorContains(t, after(strings.Replace(committed, "asyncapi: ", "asyncapi:\u00a0", 1), second), "no-break space on line 2")
	assert.ErrorContains(t, after(strings.Replace(committed, "version: 2", `version: "2"`, 1), second), "take the quotes off a number")
	assert.ErrorContains(t, after(strings.Replace(committed, "x-millrace: 1", "x-millrace: 2", 1), second), "a later release")
	assert.ErrorContains(t, after(strings.Replace(committed, "type: integer", "$ref: '#/none'", 1), second), "leads nowhere")

	deleted := regexp.MustCompile(`(?s)    paid.v1:\n      name.*?(    paid.v2:)`).ReplaceAllString(committed, "$1")
	assert.NoError(t, after(deleted, paid[renamed]().WithVersion(2)), "deleting a version lets its upcaster go")
}

func TestReads(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		publisher service
		consumer  Topic
		problem   string
	}{
		"fewer fields":                         {sends(paid[twoFields]()), paid[oneField](), ""},
		"an optional field more":               {sends(paid[oneField]()), paid[withPointer](), ""},
		"a field that never comes":             {sends(paid[oneField]()), paid[twoFields](), `"B" is read, and is not written`},
		"another spelling":                     {sends(paid[snake]()), paid[camel](), `does not know ["amount_cents"]`},
		"a map":                                {sends(paid[twoFields]()), paid[map[string]int](), ""},
		"text for a type of its own":           {sends(paid[field[euros]]()), paid[field[string]](), ""},
		"a number for that type":               {sends(paid[field[euros]]()), paid[field[int]](), "in a JSON string"},
		"a topic that is not sent":             {handles(paid[int]()), paid[int](), "it does not send paid"},
		"an unknown event":                     {sends(router.NewEvent[int](account, "opened")), router.NewEvent[int](account, "closed"), "does not send event closed"},
		"a newer version":                      {sends(second), paid[twoFields](), "knows only up to version 1"},
		"an older version":                     {sends(paid[twoFields]()), second, ""},
		"a missing upcaster":                   {sends(paid[twoFields]()), paid[renamed]().WithVersion(2), "upcasters start at version 2"},
		"another protobuf message":             {sends(stamp), duration, "google.protobuf.Timestamp"},
		"an asker":                             {answers(asks[oneField, twoFields]()), asks[twoFields, oneField](), ""},
		"an answer that lacks a field":         {answers(asks[int, oneField]()), asks[int, twoFields](), `paid.answer.v1: the field "B" is read`},
		"a request that lacks a field":         {answers(asks[twoFields, int]()), asks[oneField, int](), `paid.v1: that service cannot read ours: the field "B"`},
		"a request that is too new":            {answers(asks[twoFields, int]()), router.NewRequest[int](second), "does not read version 2 of paid"},
		"the side that answers":                {sends(asks[twoFields, oneField]()), asks[oneField, twoFields](), ""},
		"an answer that the asker cannot read": {sends(asks[int, twoFields]()), asks[int, oneField](), "paid.answer.v1: that service cannot read ours"},
		"no answer":                            {handles(paid[int]()), asks[int, int](), "neither asks nor answers"},
		"either mode":                          {sends(structured), binary, ""},
		"no CloudEvents":                       {sends(structured), paid[oneField](), "call WithCloudEvents"},
		"plaintext":                            {sends(paid[int]()), paid[int]().Sealed(), "it is plaintext"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if err := reads(c.publisher.commit(t), []Topic{c.consumer}); c.problem == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, c.problem)
			}
		})
	}
}

func TestProtobufFieldsGoByTheirNumbers(t *testing.T) {
	t.Parallel()
	now := func() *codec.Schema { return protobufSchema(stamp.Describe().Type) }
	with := func(numbers map[string]int32, sources map[string]string) *codec.Schema {
		s, all := now(), now().Properties
		s.ProtobufFields, s.Properties = numbers, map[string]*codec.Schema{}
		for name, source := range sources {
			s.Properties[name] = all[source]
		}
		return s
	}
	assert.Empty(t, compare(with(map[string]int32{"s": 1, "n": 2}, map[string]string{"s": "seconds", "n": "nanos"}), now(), lastRelease))
	assert.Contains(t, compare(with(map[string]int32{"seconds": 3, "nanos": 2}, map[string]string{"seconds": "seconds", "nanos": "nanos"}), now(), nextRelease),
		`the field "seconds" is written as number 3, and read as number 1`)
	fewer := with(map[string]int32{"seconds": 1}, map[string]string{"seconds": "seconds"})
	assert.Empty(t, compare(fewer, now(), nextRelease))
	assert.Equal(t, []string{`the field "nanos" is read as number 2, which is not written`}, compare(fewer, now(), lastRelease))
	assert.Equal(t, []string{`the field "value" is written as int64, and read as sint64`}, func() []string {
		w, r := protobufSchema(paid[*wrapperspb.Int64Value]().Describe().Type), protobufSchema(paid[*wrapperspb.Int64Value]().Describe().Type)
		r.Properties["value"].ProtobufType = "sint64"
		return compare(w, r, nextRelease)
	}())
}

// everything has each kind of thing that a document can hold.
var everything service = func(r *router.Router) []Topic {
	opened, credited := router.NewEvent[tree](account, "opened"), router.NewEvent[field[time.Time]](account, "credited:late")
	account.Handle(r, "balances", []router.Case{opened.Do(nothing[tree]), credited.Ignore()})
	second.Handle(r, "ledger", nothing[renamed])
	router.NewTopic[oneField]("mixed").Handle(r, "ones", nothing[oneField], router.Tags("one"))
	router.NewTopic[twoFields]("mixed").Handle(r, "twos", nothing[twoFields], router.Tags("two"))
	r.HandleRaw("relay", "in", func(*watermill.Message) ([]*watermill.Message, error) { return nil, nil }, router.PublishTo("out"))
	reserve := saga.NewAction("reserve", router.NewTopic[quoted]("reserve").Sealed(), router.NewTopic[quoted]("release").Sealed())
	saga.Step(saga.New[field[euros]](r, "checkout"), reserve, time.Minute, func(field[euros]) quoted { return quoted{} })
	reserve.Handle(r, nothing[*quoted], nothing[quoted])
	quote := router.NewRequest[twoFields](router.NewTopic[oneField]("quote"))
	answers(quote)(r)
	r.ReceiveAnswers()
	return []Topic{
		quote, opened, credited, router.NewTopic[*structpb.Struct]("shapes").WithCodec(protobuf.Codec[*structpb.Struct]{}),
		router.NewTopic[map[int][2][]byte]("events").WithCloudEvents(router.CloudEvents{Source: "/shop", Structured: true}),
	}
}

func TestTheDocumentHasEverything(t *testing.T) {
	t.Parallel()
	file := everything.commit(t)
	require.NoError(t, everything.check(t, file, false))
	d, err := load(file)
	require.NoError(t, err)
	assert.Equal(t, []string{
		"account.credited_late.v1", "account.opened.v1", "events.v1", "in.v1", "mixed.one.v1", "mixed.two.v1", "out.v1", "paid.v1", "paid.v2",
		"quote.answer.v1", "quote.v1", "release.v1", "reserve.v1", "saga.shop.checkout.state.v1", "shapes.v1",
	}, d.sorted())
	assert.True(t, d.Components.Messages["reserve.v1"].Facts.Sealed)
	assert.Equal(t, "#/channels/saga.shop.checkout", d.Operations["send.reserve"].Reply.Channel.To)
	assert.Equal(t, []ref{{"#/channels/replies.reserve/messages/reserve.v1"}, {"#/channels/replies.reserve/messages/saga.signal"}}, d.Operations["receive.reserve"].Reply.Messages)
	assert.Equal(t, "#/channels/answers.shop", d.Operations["send.quote"].Reply.Channel.To)
	assert.Equal(t, []ref{{"#/channels/answers_/messages/quote.answer.v1"}, {"#/channels/answers_/messages/request.refusal"}}, d.Operations["receive.bank"].Reply.Messages)

	whole := asJSON(t, d.text)
	for _, match := range regexp.MustCompile(`\$ref: '#/(.*)'`).FindAllStringSubmatch(string(d.text), -1) {
		at := whole
		for step := range strings.SplitSeq(match[1], "/") {
			at = at.(map[string]any)[step]
			require.NotNil(t, at, "%s leads nowhere", match[1])
		}
	}
}
