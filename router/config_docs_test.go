package router

import (
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

const configPage = "../docs/configuration.md"

type configRow struct{ fallback, meaning string }

// configRows reads the page's tables of keys.
func configRows(t *testing.T) map[string]configRow {
	t.Helper()
	rows := map[string]configRow{}
	for _, cells := range regexp.MustCompile("(?m)^\\| `([\\w.]+)` \\| (.+) \\| (.+) \\|").FindAllStringSubmatch(configRead(t, configPage), -1) {
		require.NotContains(t, rows, cells[1])
		rows[cells[1]] = configRow{cells[2], cells[3]}
	}
	return rows
}

// configKeys lists the keys that take a value, with NAME for the key of a map.
func configKeys(prefix string, section reflect.Type) (keys []string) {
	for field := range section.Fields() {
		switch key := prefix + field.Tag.Get("yaml"); field.Type.Kind() {
		case reflect.Struct:
			keys = append(keys, configKeys(key+".", field.Type)...)
		case reflect.Map:
			if field.Type.Elem().Kind() == reflect.Struct {
				keys = append(keys, configKeys(key+".NAME.", field.Type.Elem())...)
			} else {
				keys = append(keys, key+".NAME")
			}
		default:
			keys = append(keys, key)
		}
	}
	return keys
}

// configFlatten returns the values of a YAML text by key.
func configFlatten(t *testing.T, text string) map[string]any {
	t.Helper()
	var tree map[string]any
	require.NoError(t, yaml.Unmarshal([]byte(text), &tree))
	flat := map[string]any{}
	var walk func(prefix string, section map[string]any)
	walk = func(prefix string, section map[string]any) {
		for name, value := range section {
			if inner, ok := value.(map[string]any); ok {
				walk(prefix+name+".", inner)
			} else {
				flat[prefix+name] = value
			}
		}
	}
	walk("", tree)
	return flat
}

func TestConfigPageHasEveryKey(t *testing.T) {
	const override = "handlers.NAME.retry"
	keys := slices.DeleteFunc(configKeys("", reflect.TypeFor[Config]()), func(key string) bool { return strings.HasPrefix(key, override) })
	assert.ElementsMatch(t, append(keys, override), slices.Collect(maps.Keys(configRows(t))))
}

// A default in backquotes is a value. One in words says what happens when the key has none.
func TestConfigPageHasTheRealDefaults(t *testing.T) {
	defaults := configFlatten(t, configResolved(t, configBase+
		"transport: {kind: amqp, url: amqp://mq}\ntopics: {NAME: {}}\nhandlers: {NAME: {}}\nreconcile: {every: 1h}\nalerts: {webhook: http://hook}").String())
	for _, written := range []string{"transport.url", "reconcile.every", "alerts.webhook"} {
		delete(defaults, written)
	}
	maps.Copy(defaults, configFlatten(t, configResolved(t, configBase).String()))

	for key, row := range configRows(t) {
		switch {
		case row.fallback == "required":
			_, err := configParse("drain: 1s")
			assert.ErrorContains(t, err, key+":")
		case strings.HasPrefix(row.fallback, "`") && row.fallback != "`false`":
			assert.Equal(t, configFlatten(t, "value: "+strings.Trim(row.fallback, "`"))["value"], defaults[key], key)
		default:
			assert.NotContains(t, defaults, key)
		}
	}
}

func TestConfigPageExamples(t *testing.T) {
	page := configRead(t, configPage)
	_, sample, _ := strings.Cut(page, "```yaml\n")
	sample, _, _ = strings.Cut(sample, "```")
	assert.Equal(t, 20, configResolved(t, sample).handler("inventory").Concurrency)

	_, err := parseConfig("millrace.yaml", []byte(configBase+"retry:\n  atempts: 5\nlease: 30"), configEnv)
	require.Error(t, err)
	assert.Contains(t, page, "```text\n"+err.Error()+"\n```")
}
