package yamlconf

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type item struct {
	Count int           `yaml:"count"`
	Wait  time.Duration `yaml:"wait"`
}

type sample struct {
	Text  string          `yaml:"text"`
	Ratio float64         `yaml:"ratio"`
	Ready bool            `yaml:"ready"`
	List  []string        `yaml:"list"`
	Item  item            `yaml:"item"`
	Items map[string]item `yaml:"items"`
}

const yamlLike = "a: b # \"c'\nready: true\n${N}"

func read(text string) (sample, error) {
	out, file, err := Decode[sample]("f", []byte(text), func(name string) (string, bool) {
		value, set := map[string]string{"N": "7", "EMPTY": "", "YAML": yamlLike}[name]
		return value, set
	})
	if err != nil {
		return out, err
	}
	return out, file.Err(nil, nil)
}

func TestDecode(t *testing.T) {
	for text, want := range map[string]sample{
		"text: ${YAML}":                          {Text: yamlLike},
		"text: a${N}${EMPTY}b # ${UNSET}":        {Text: "a7b"},
		"text: $${N} $N $$":                      {Text: "${N} $N $$"},
		"list: ['${N}', 010, 1e3, no]":           {List: []string{"7", "010", "1e3", "no"}},
		"item: {count: '${N}', wait: '${N}s'}":   {Item: item{7, 7 * time.Second}},
		"items:\n  ${N}:":                        {Items: map[string]item{"${N}": {}}},
		"item:\n#  count: 1\nlist: []":           {List: []string{}},
		`{"ratio": "1.5", "ready": "ON"}`:        {Ratio: 1.5, Ready: true},
		"x-a: &a {count: 1, wait: 1s}\nitem: *a": {Item: item{1, time.Second}},

		"x-a: &a {count: 1, wait: 1s}\nx-b: &b {wait: 2s}\nitem: {<<: [*b, *a], count: 3}": {Item: item{3, 2 * time.Second}},
	} {
		got, err := read(text)
		assert.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
}

func TestDecodeRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"# nothing":                 "f: the file has no settings",
		"text:a":                    "f:1: expected lines of key: value",
		"text: a\n---\ntext: b":     "f:2: a second YAML document starts here",
		"text: a\ntext: b":          "f:2: text: duplicate key: keep this one or the one on line 1",
		"Text: a":                   "f:1: Text: unknown key: did you mean text?",
		"item:\n  ready: true":      "f:2: item.ready: unknown key: check its indentation, or use one of count, wait",
		`"a\e[2J": 1`:               `f:1: "a\x1b[2J": unknown key`,
		"text:":                     "f:1: text: has no value",
		"text: [a]":                 "f:1: text: must be a single value",
		"item: 3":                   "f:1: item: must be a section",
		"item: {count:3}":           "f:1: item: has text that is not key: value; put a space after each colon",
		"item: {<<: 3}":             "f:1: item: << can only merge sections",
		"[a]: b":                    "f:1: top level: has a list or a section in place of a key",
		"text: !env N":              "f:1: text: has a YAML tag",
		"text: ${N:-1}":             "f:1: text: has a ${ that is not a plain ${NAME}",
		"ratio: .nan":               "f:1: ratio: must be a number",
		"ratio: NaN":                "f:1: ratio: must be a number",
		"ready: maybe":              "f:1: ready: must be true or false",
		"item: {count: 1.5}":        "f:1: item.count: must be a whole number",
		"item: {count: '${EMPTY}'}": "f:1: item.count: is empty",
		"text: *a":                  "(an alias has no anchor)",
		`text: "C:\data"`:           "put a value with backslashes in single quotes",
		"item: &a {<<: *a}":         "f: too many values",

		"text: a\nready: true\nitem: {count: ${N}}": "f:3: not valid YAML",
		"text: a\nready: true\nlist: [${N}]":        "f:3: not valid YAML",
		"text: a\nready: true\n- b":                 "f:3: not valid YAML (did not find expected key, on this line or below)",
		"text: a\nready: true\nratio: @a":           "f:3: not valid YAML",
	} {
		_, err := read(text)
		assert.ErrorContains(t, err, want, text)
	}
}

func TestAliasesCannotMultiplyTheWork(t *testing.T) {
	text := "x-0: &a0 {count: 1}\n"
	for i := range 40 {
		text += fmt.Sprintf("x-%d: &a%[1]d {<<: [*a%d, *a%[2]d]}\n", i+1, i)
	}
	_, err := read(text + "item: *a40")
	assert.ErrorContains(t, err, "too many values")
}

func TestErrListsProblemsOnceAndByLine(t *testing.T) {
	_, file, err := Decode[sample]("f", []byte("text: a\nratio: x\nitem: {count: x}\nitems:\n  a: {}\nlst: []"), nil)
	require.NoError(t, err)
	found := []Problem{{"items.a.wait", "is required"}, {"ratio", "is zero"}, {"text", "is wrong"}}
	assert.EqualError(t, file.Err(found, []string{"item"}), `f:1: text: is wrong
f:2: ratio: must be a number, such as 2 or 1.5
f:5: items.a.wait: is required
f:6: lst: unknown key: did you mean list?`)

	_, err = read("list:" + strings.Repeat("\n- []", maxReported+7))
	assert.ErrorContains(t, err, "\nf: and 7 more problems")
}

func TestWrittenTextReadsBack(t *testing.T) {
	for _, text := range []string{yamlLike, "null", "<<", " a ", "$${N}", "*a", "é\u2028"} {
		want := sample{Text: text, Ratio: 1.5, Ready: true, List: []string{}, Items: map[string]item{text: {2, 36 * time.Hour}}}
		asJSON, err := JSON(want)
		require.NoError(t, err)
		assert.NotContains(t, Line(want), "\n")
		for _, written := range []string{YAML(want), Line(want), string(asJSON)} {
			got, err := read(written)
			assert.NoError(t, err, written)
			assert.Equal(t, want, got, written)
		}
	}
}
