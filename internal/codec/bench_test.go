package codec_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/codec"
)

type invoice struct {
	ID    string    `json:"id"`
	At    time.Time `json:"at"`
	Note  *string   `json:"note"`
	Lines []line    `json:"lines"`
}

type line struct {
	SKU   string  `json:"sku"`
	Text  string  `json:"text"`
	Cents int64   `json:"cents"`
	Rate  float64 `json:"rate"`
}

// Each case also runs package json, to compare with.
func Benchmark(b *testing.B) {
	large := invoice{ID: "A-1042", At: time.Unix(1e9, 0).UTC()}
	for i := range 1000 {
		large.Lines = append(large.Lines, line{fmt.Sprint("sku-", i), "Müller & Söhne, \"best\" quality", int64(i) * 199, float64(i) / 7})
	}
	payload, err := json.Marshal(large)
	require.NoError(b, err)
	compare[order](b, "small", []byte(`{"order_id":"A-1042","cents":2500}`))
	compare[invoice](b, "large", payload)
	compare[map[string]any](b, "untyped", payload)
	compare[invoice](b, "extra", []byte(`{"id":"A","at":"2026-01-02T12:00:00Z","lines":[]`+strings.Repeat(`,"other":{"a":[1,2,3],"b":"some text"}`, 30)+`}`))
	compare[aliased](b, "own", []byte(`{"Name":"A-1042"}`))
}

func compare[T any](b *testing.B, name string, payload []byte) {
	value, err := codec.Unmarshal[T](payload)
	require.NoError(b, err)
	run := func(what string, fn func() error) {
		b.Run(name+"/"+what, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := fn(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	run("read/codec", func() error { _, err := codec.Unmarshal[T](payload); return err })
	run("read/json", func() error { return json.Unmarshal(payload, new(T)) })
	run("write/codec", func() error { _, err := codec.Marshal(value); return err })
	run("write/json", func() error { _, err := json.Marshal(value); return err })
}
