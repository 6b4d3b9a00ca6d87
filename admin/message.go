package admin

import (
	"encoding/json"
	"unicode/utf8"
)

// Message is a whole message.
type Message struct {
	ID       Text            `json:"id"`
	Metadata map[string]Text `json:"metadata"`
	Payload  Text            `json:"payload"`
	// Masked says that a part of Payload is hidden.
	Masked bool `json:"masked,omitempty"`
	// MaskedByHook says that the program's own hook has hidden a part, so that [Admin.ReplayCorrected] refuses.
	MaskedByHook bool `json:"-"`
	// Sealed says that Payload is ciphertext. See [Admin.Unseal].
	Sealed bool `json:"sealed,omitempty"`
}

// Text is bytes that are usually text. In JSON it is a string if it is UTF-8, and otherwise
// {"base64": "…"}, so that no byte is lost.
type Text string

type binary struct {
	Base64 []byte `json:"base64"`
}

// MarshalJSON implements [json.Marshaler].
func (t Text) MarshalJSON() ([]byte, error) {
	if utf8.ValidString(string(t)) {
		return json.Marshal(string(t))
	}
	return json.Marshal(binary{[]byte(t)})
}

// UnmarshalJSON implements [json.Unmarshaler].
func (t *Text) UnmarshalJSON(data []byte) error {
	var b binary
	if json.Unmarshal(data, &b) != nil {
		return json.Unmarshal(data, (*string)(t))
	}
	*t = Text(b.Base64)
	return nil
}
