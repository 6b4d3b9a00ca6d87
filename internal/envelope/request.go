package envelope

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/url"
)

// The metadata of a message whose publisher waits for an answer, and of that answer.
const (
	Request = "millrace_request" // an [Asker]; the answer repeats it
	Refused = "millrace_refused" // on an answer whose payload is the reason for a refusal
)

// An Asker says which service waits for the answer to which message.
type Asker struct{ Service, Topic, ID string }

// AnswerTopic names the topic on which a service gets its answers.
func AnswerTopic(service string) string { return "answers." + service }

// AnswerID is the id of the answer to a message. Two topics may use one id, and their answers share a topic.
func AnswerID(topic, id string) string {
	sum := sha256.Sum256([]byte(topic + "\x00" + id))
	return fmt.Sprintf("answer:%x", sum[:16])
}

// String returns the value of [Request].
func (a Asker) String() string {
	return url.Values{"service": {a.Service}, "topic": {a.Topic}, "id": {a.ID}}.Encode()
}

// ParseAsker undoes [Asker.String].
func ParseAsker(text string) (Asker, error) {
	values, _ := url.ParseQuery(text) // a part that is damaged is left out
	a := Asker{Service: values.Get("service"), Topic: values.Get("topic"), ID: values.Get("id")}
	if a.ID == "" || len(a.ID) > MaxID || cmp.Or(CheckName("", a.Service), CheckName("", AnswerTopic(a.Service)), CheckName("", a.Topic)) != nil {
		return Asker{}, fmt.Errorf("the header %s is %q, which names no request", Request, Clip(text, 200))
	}
	return a, nil
}
