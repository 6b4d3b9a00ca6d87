package router

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/millrace-go/millrace/internal/dsn"
	"github.com/millrace-go/millrace/internal/seal"
	"github.com/millrace-go/millrace/internal/yamlconf"
)

// EncryptionConfig says which topics are sealed, and where the keys are. See docs/privacy.md.
type EncryptionConfig struct {
	// Topics gives each sealed topic its mode. "require" seals what is published, and makes plaintext poison.
	// A topic that has traffic gets there in steps: "accept" still publishes plaintext, and "seal" still takes it.
	// "clear" says that a topic is meant to be in plaintext, although its name resembles a sealed one.
	// A topic that is sealed in code needs no entry: see [Topic.Sealed].
	Topics map[string]string `yaml:"topics"`
	// KeyVariables names, by key id, the environment variable that holds each key: 32 bytes in base64.
	// So the config itself holds no key. [WithKeys] replaces this field and CurrentKey.
	KeyVariables map[string]string `yaml:"key_variables"`
	// CurrentKey is the id of the key that seals. The others only open.
	CurrentKey string `yaml:"current_key"`
}

var sealModes = []string{seal.ModeClear, seal.ModeAccept, seal.ModeSeal, seal.ModeRequire}

// variableName takes only capitals, so that a key which is written in its place is refused, and never printed.
var variableName = regexp.MustCompile(`^[A-Z_][A-Z0-9_]*$`)

func (k *configCheck) encryption(e EncryptionConfig, topics map[string]TopicConfig) EncryptionConfig {
	e.Topics, e.KeyVariables = maps.Clone(e.Topics), maps.Clone(e.KeyVariables)
	for _, topic := range slices.Sorted(maps.Keys(e.Topics)) {
		key := yamlconf.Join("encryption.topics", topic)
		k.name(key, "topic", topic)
		k.require(slices.Contains(sealModes, e.Topics[topic]), key, "must be one of %s", strings.Join(sealModes, ", "))
	}
	for _, topic := range slices.Sorted(maps.Keys(topics)) {
		if outside := cmp.Or(topics[topic].Name, topics[topic].Exchange); e.uses(outside) {
			k.require(e.Topics[topic] != "", yamlconf.Join("encryption.topics", outside),
				"is the broker's name for topic %s: use the name from the code, or add `%[1]s: clear` if that topic is meant to be in plaintext", topic)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(e.KeyVariables)) {
		key := yamlconf.Join("encryption.key_variables", id)
		k.name(key, "key", id)
		k.require(variableName.MatchString(e.KeyVariables[id]), key, "must be the name of an environment variable, in capitals and without ${ }, and not the key itself")
	}
	if _, listed := e.KeyVariables[e.CurrentKey]; e.CurrentKey != "" || len(e.KeyVariables) > 0 {
		k.require(listed, "encryption.current_key", "must be one of the ids in encryption.key_variables")
	}
	return e
}

// uses reports whether the topic's mode needs keys.
func (c EncryptionConfig) uses(topic string) bool {
	return c.Topics[topic] != "" && c.Topics[topic] != seal.ModeClear
}

// redacted hides a key that was written in place of a name.
func (c EncryptionConfig) redacted() EncryptionConfig {
	c.KeyVariables = maps.Clone(c.KeyVariables)
	for id, variable := range c.KeyVariables {
		if !variableName.MatchString(variable) {
			c.KeyVariables[id] = dsn.Hidden
		}
	}
	if _, listed := c.KeyVariables[c.CurrentKey]; !listed && c.CurrentKey != "" {
		c.CurrentKey = dsn.Hidden
	}
	return c
}

// String returns one line with secrets hidden.
func (c EncryptionConfig) String() string { return yamlconf.Line(c.redacted()) }

// GoString hides secrets from %#v.
func (c EncryptionConfig) GoString() string { return "router.EncryptionConfig" + c.String() }

// MarshalJSON hides secrets from JSON logs.
func (c EncryptionConfig) MarshalJSON() ([]byte, error) { return yamlconf.JSON(c.redacted()) }
