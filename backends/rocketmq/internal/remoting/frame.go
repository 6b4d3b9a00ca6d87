package remoting

import (
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
)

const (
	responseFlag    = 1
	protocolVersion = 317       // the one that the official Go client announces
	maxIncoming     = 256 << 20 // a larger length means that the peer speaks another protocol
)

// Fields are the named values of a request or a response.
type Fields map[string]string

// A Frame is one request or response.
type Frame struct {
	Code     int    `json:"code"`
	Language string `json:"language"`
	Version  int    `json:"version"`
	ID       int32  `json:"opaque"`
	Flag     int    `json:"flag"`
	Remark   string `json:"remark,omitempty"`
	Fields   Fields `json:"extFields"`
	Body     []byte `json:"-"`
}

func (f *Frame) number(field string) (int64, error) {
	n, err := strconv.ParseInt(f.Fields[field], 10, 64)
	if err != nil {
		return 0, fmt.Errorf("the server's answer has no number in %s: %w", field, err)
	}
	return n, nil
}

// sign adds the signature of RocketMQ's access control. It covers the values, in the order of their names, and the body.
func (f *Frame) sign(accessKey, secretKey string) {
	fields := Fields{"AccessKey": accessKey}
	maps.Copy(fields, f.Fields)
	mac := hmac.New(sha1.New, []byte(secretKey))
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		mac.Write([]byte(fields[name]))
	}
	mac.Write(f.Body)
	fields["Signature"] = base64.StdEncoding.EncodeToString(mac.Sum(nil))
	f.Fields = fields
}

// encode writes the length of the rest, the length of the header, the header as JSON, and the body.
func (f *Frame) encode() []byte {
	header, _ := json.Marshal(f) // strings and numbers cannot fail
	data := make([]byte, 0, 8+len(header)+len(f.Body))
	data = binary.BigEndian.AppendUint32(data, uint32(4+len(header)+len(f.Body)))
	data = binary.BigEndian.AppendUint32(data, uint32(len(header)))
	return append(append(data, header...), f.Body...)
}

func readFrame(r io.Reader) (*Frame, error) {
	var lengths [8]byte
	if _, err := io.ReadFull(r, lengths[:]); err != nil {
		return nil, err
	}
	total, header := int64(binary.BigEndian.Uint32(lengths[:]))-4, int64(binary.BigEndian.Uint32(lengths[4:])&0xffffff)
	if total > maxIncoming || header > total {
		return nil, errors.New("the server does not speak RocketMQ's remoting protocol")
	}
	data := make([]byte, total)
	if _, err := io.ReadFull(r, data); err != nil {
		return nil, err
	}
	frame := &Frame{Body: data[header:]}
	if isJSON := lengths[4] == 0; !isJSON {
		return frame, nil // A server answers in the encoding of the request, so this is a notice that we can do without.
	}
	return frame, json.Unmarshal(data[:header], frame)
}
