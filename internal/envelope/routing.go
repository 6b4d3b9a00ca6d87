package envelope

import (
	"slices"
	"strings"
)

// The key that a publisher asks for and the key that a message arrived with have different names.
// So a handler that passes its metadata on does not choose the route of its own message by accident.
const (
	// RoutingKey asks for a routing key. The AMQP backend uses it, and does not send it as a header.
	RoutingKey = "millrace_routing_key"

	// AMQPPrefix starts the keys that describe how a message arrived over AMQP.
	AMQPPrefix     = "millrace_amqp_"
	AMQPExchange   = AMQPPrefix + "exchange"
	AMQPRoutingKey = AMQPPrefix + "routing_key"

	// ReplacedID holds the id that a message arrived with, if its handler has preferred another.
	ReplacedID = "millrace_replaced_id"
)

// IsPattern reports whether a topic exchange reads a binding key as a pattern.
func IsPattern(key string) bool {
	for word := range strings.SplitSeq(key, ".") {
		if word == "*" || word == "#" {
			return true
		}
	}
	return false
}

// MatchesPattern reports whether a topic exchange routes key along a binding with this pattern.
func MatchesPattern(pattern, key string) bool {
	keyWords := words(key)
	// matched[n] says whether the pattern so far matches the first n words of the key.
	matched := make([]bool, len(keyWords)+1)
	matched[0] = true
	for _, word := range words(pattern) {
		if word == "#" {
			for n := slices.Index(matched, true); n >= 0 && n < len(matched); n++ {
				matched[n] = true
			}
			continue
		}
		for n := len(keyWords); n > 0; n-- {
			matched[n] = matched[n-1] && (word == "*" || word == keyWords[n-1])
		}
		matched[0] = false
	}
	return matched[len(keyWords)]
}

func words(key string) []string {
	if key == "" {
		return nil
	}
	return strings.Split(key, ".")
}
