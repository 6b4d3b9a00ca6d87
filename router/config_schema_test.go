package router

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/millrace-go/millrace/backends/amqp"
)

const configSchemaFile = "../docs/millrace.schema.json"

var configUpdateSchema = flag.Bool("update-schema", false, "write docs/millrace.schema.json from Config and docs/configuration.md")

type configNode = map[string]any

// configValues are the kinds of single value. Quotes change nothing, so each may be text.
const configValues = `
variable: {type: string, pattern: '\$\{[A-Za-z_]\w*\}'}
text: {type: [string, number, boolean]}
name: {type: [string, number, boolean], pattern: '^[\w.:-]{1,100}$'}
switch: {type: [boolean, string], pattern: '^([Tt]rue|TRUE|false|False|FALSE|[Yy]es|YES|[Nn]o|NO|[Oo]n|ON|[Oo]ff|OFF)$'}
count: {type: [integer, string], minimum: 1, pattern: '^0*[1-9]\d*$'}
factor: {type: [number, string], minimum: 1, pattern: '^0*[1-9]\d*(\.\d+)?$'}
duration: {type: string, pattern: '^(\d+(\.\d+)? ?(d|h|m|s|ms|us|µs|ns) ?)+$'}
rate: {type: string, pattern: '^\d+(\.\d+)? ?/ ?([Ss](ec|econd)?|[Mm](in|inute)?|[Hh](our)?)$'}
size: {type: [integer, string], minimum: 1, pattern: '^(0*[1-9]\d*( ?[Bb])?|\d+(\.\d+)? ?[KMGkmg][Ii]?[Bb])$'}`

var (
	configKinds = map[reflect.Type]string{
		reflect.TypeFor[string](): "text", reflect.TypeFor[bool](): "switch", reflect.TypeFor[int](): "count",
		reflect.TypeFor[float64](): "factor", reflect.TypeFor[time.Duration](): "duration", reflect.TypeFor[Bytes](): "size",
		reflect.TypeFor[Rate](): "rate",
	}
	configChoices = map[string][]string{
		"database.driver": databaseDrivers, "transport.driver": databaseDrivers, "transport.kind": transportKinds,
		"transport.queue_type": amqp.Choices("queue_type"), "topics.NAME.exchange_type": amqp.Choices("exchange_type"),
		"handlers.NAME.queue.overflow": amqp.Choices("overflow"), "alerts.format": alertFormats, "redis.mode": redisModes, "database.notify": notifyModes,
		"encryption.topics.NAME": sealModes,
		"redact.errors":          redactors, "redact.display": redactors,
	}
)

func configRef(name string) configNode { return configNode{"$ref": "#/definitions/" + name} }

// configDescribe returns the schema of the value at key.
func configDescribe(key string, typ reflect.Type, rows map[string]configRow) configNode {
	section := []string{"object", "null"} // null when its keys are commented out
	switch typ.Kind() {
	case reflect.Struct:
		properties := configNode{}
		node := configNode{"type": section, "properties": properties, "additionalProperties": false}
		for field := range typ.Fields() {
			name := field.Tag.Get("yaml")
			inner := strings.TrimPrefix(key+"."+name, ".")
			property := configDescribe(inner, field.Type, rows)
			if row, ok := rows[inner]; ok && row.fallback == "required" {
				property["description"] = row.meaning
			} else if ok {
				property["description"] = fmt.Sprintf("%s Default: %s.", row.meaning, row.fallback)
			}
			properties[name] = property
		}
		if key == "database" {
			node["type"], node["required"] = "object", []string{"driver"}
		}
		return node
	case reflect.Map:
		return configNode{"type": section, "propertyNames": configRef("name"), "additionalProperties": configDescribe(key+".NAME", typ.Elem(), rows)}
	case reflect.Slice:
		return configNode{"type": "array", "items": configDescribe(key, typ.Elem(), rows)}
	}
	literal := configRef(configKinds[typ])
	if key == "service" {
		literal = configRef("name")
	} else if choices, ok := configChoices[key]; ok {
		literal = configNode{"enum": choices}
	}
	return configNode{"anyOf": []configNode{literal, configRef("variable")}}
}

func TestConfigSchemaFollowsTheStruct(t *testing.T) {
	var values configNode
	require.NoError(t, yaml.Unmarshal([]byte(configValues), &values))
	schema := configDescribe("", reflect.TypeFor[Config](), configRows(t))
	schema["$schema"], schema["title"] = "http://json-schema.org/draft-07/schema#", "Millrace configuration"
	schema["type"], schema["required"] = "object", []string{"service", "database"}
	schema["patternProperties"], schema["definitions"] = configNode{"^x-": true}, values
	want, err := json.MarshalIndent(schema, "", "  ")
	require.NoError(t, err)
	if *configUpdateSchema {
		require.NoError(t, os.WriteFile(configSchemaFile, append(want, '\n'), 0o600))
	}
	assert.JSONEq(t, string(want), configRead(t, configSchemaFile), "run: go test ./router -run ConfigSchema -update-schema")
}

func TestConfigSchemaAgreesWithTheLoader(t *testing.T) {
	schema, err := jsonschema.NewCompiler().Compile(configSchemaFile)
	require.NoError(t, err)
	agree := func(text string, valid bool) {
		t.Helper()
		var tree any
		require.NoError(t, yaml.Unmarshal([]byte(text), &tree))
		schemaErr := schema.Validate(tree)
		assert.Equal(t, valid, schemaErr == nil, "schema: %v\n%s", schemaErr, text)
		_, loadErr := configParse(text)
		assert.Equal(t, valid, loadErr == nil, "loader: %v\n%s", loadErr, text)
	}
	for _, name := range []string{"minimal", "shop", "full"} {
		agree(configRead(t, "testdata/"+name+".yaml"), true)
	}
	for _, text := range []string{
		"lease: ${WORKERS}s", "lease: 1d 12h", "retry:", "retry: {attempts: '3', factor: '1.5', later: [0s, '${WORKERS}m']}",
		"limits: {payload: 1000}", "limits: {payload: 1.5 mib}", "reconcile: {every: 1h, resend: no}", "alerts: {webhook: http://hook, format: 'json${EMPTY}'}",
		"handlers: {a: {rate: 20/s}, b: {rate: 0.5 / min, breaker: {probe: 1s}}, c: {breaker: }}",
		"x-slow: &slow {timeout: 5m}\nhandlers: {a.b: *slow, c: {<<: *slow}, d: }",
	} {
		agree(configBase+text, true)
	}
	for _, text := range []string{
		"lease: 30", "lease: '30'", "lease: -1s", "lease:", "leese: 1s", "retry: {attempts: 0}", "retry: {attempts: 1.5}",
		"retry: {factor: 0.5}", "retry: {later: 5m}", "retry: {later: [5]}", "limits: {payload: 4M}", "reconcile: {resend: maybe}",
		"alerts: {format: xml}", "handlers: {a b: {}}", "handlers: {a: {rate: 20}}", "handlers: {a: {rate: 20/d}}", "handlers: {a: {rate: -1/s}}",
		"handlers: {a: {breaker: {failures: 0}}}", "handlers: {a: {breaker: on}}", "handlers: {a: {retry: {tries: 1}}}",
	} {
		agree(configBase+text, false)
	}
	for _, text := range []string{"service: shop", "service: shop\ndatabase: {}", "database: {driver: sqlite}", "service: a b\ndatabase: {driver: sqlite}"} {
		agree(text, false)
	}
}
