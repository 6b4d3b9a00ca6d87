package compat_test

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
)

// configKeys lists each key with its default and its choices. The router's tests hold the schema to the config.
func configKeys(t *testing.T) []string {
	var schema setting
	require.NoError(t, json.Unmarshal([]byte(readText(t, root+"docs/millrace.schema.json")), &schema))
	return schema.below("key ")
}

type setting struct {
	Description          string
	Properties           map[string]setting
	AdditionalProperties json.RawMessage // false, or the setting of every name
	AnyOf                []struct{ Enum []string }
}

func (s setting) below(prefix string) (facts []string) {
	var each setting
	if json.Unmarshal(s.AdditionalProperties, &each) == nil {
		s.Properties = map[string]setting{"NAME": each}
	}
	for name, inner := range s.Properties {
		key := prefix + name
		facts = append(append(facts, key), inner.below(key+".")...)
		if value := regexp.MustCompile("Default: `([^`]*)`\\.$").FindStringSubmatch(inner.Description); value != nil {
			facts = append(facts, key+" = by default "+value[1])
		}
		for _, form := range inner.AnyOf {
			for _, choice := range form.Enum {
				facts = append(facts, key+" = may be "+choice)
			}
		}
	}
	return facts
}

func commands(t *testing.T) []string {
	binary := filepath.Join(t.TempDir(), "millrace")
	output(t, "go", "build", "-o", binary, root+"cmd/millrace")
	return usage(t, binary, "millrace")
}

// usage lists a command, its own flags and all the commands below it, as --help shows them.
func usage(t *testing.T, binary, command string) []string {
	help, _, _ := strings.Cut(output(t, binary, append(strings.Fields(command)[1:], "--help")...), "\nGlobal Flags:")
	facts := []string{"cli " + command}
	for _, match := range regexp.MustCompile(`(?m)^  (?:(-\w), |    )(--[\w-]+)( \S)?`).FindAllStringSubmatch(help, -1) {
		short, long, takesValue := match[1], "cli "+command+" "+match[2], match[3] != ""
		if short == "-h" {
			continue
		}
		if facts = append(facts, long+map[bool]string{true: " = VALUE"}[takesValue]); short != "" {
			facts = append(facts, long+" = also "+short)
		}
	}
	if section := regexp.MustCompile(`(?s)\nAvailable Commands:\n(.*?)\n\n`).FindStringSubmatch(help); section != nil {
		for line := range strings.Lines(section[1]) {
			facts = append(facts, usage(t, binary, command+" "+strings.Fields(line)[0])...)
		}
	}
	return facts
}

// metrics lists each metric with all its labels. A new label is a break too, for a query that matches the series of two metrics.
func metrics(t *testing.T) (facts []string) {
	collector, descs := routertest.New(t, router.Config{}).Router.Collector(), make(chan *prometheus.Desc)
	go func() {
		collector.Describe(descs)
		close(descs)
	}()
	for desc := range descs { // a Desc shows its parts only as text
		parts := regexp.MustCompile(`fqName: "(\w+)".*constLabels: \{(.*)\}, variableLabels: \{(.*)\}\}`).FindStringSubmatch(desc.String())
		require.NotNil(t, parts, "cannot read %s", desc)
		labels := word.FindAllString(regexp.MustCompile(`=".*?"`).ReplaceAllString(parts[2], "")+","+parts[3], -1)
		facts = append(facts, "metric "+parts[1]+" = "+strings.Join(slices.Sorted(slices.Values(labels)), ","))
	}
	return facts
}

// documents are what `millrace --json` prints and the alert webhook gets, and the parts that they share. Their labels stay when a Go type is renamed.
var documents = map[reflect.Type]string{
	reflect.TypeFor[admin.Action](): "action", reflect.TypeFor[admin.Alert](): "alert", reflect.TypeFor[admin.CronSchedule](): "cron",
	reflect.TypeFor[admin.Detail](): "detail", reflect.TypeFor[admin.ErasureResult](): "erasure", reflect.TypeFor[admin.FleetStatus](): "fleet",
	reflect.TypeFor[admin.Gap](): "gap", reflect.TypeFor[admin.Group](): "group", reflect.TypeFor[admin.Instance](): "instance",
	reflect.TypeFor[admin.Interval](): "interval", reflect.TypeFor[admin.Job](): "job", reflect.TypeFor[admin.Journey](): "journey",
	reflect.TypeFor[admin.Log](): "log", reflect.TypeFor[admin.Page[admin.Summary]](): "page", reflect.TypeFor[admin.Reconciliation](): "reconciliation",
	reflect.TypeFor[admin.Result](): "result", reflect.TypeFor[admin.SagaDetail](): "saga", reflect.TypeFor[admin.Status](): "status",
	reflect.TypeFor[admin.Waiting](): "waiting", reflect.TypeFor[poison.Entry](): "entry", reflect.TypeFor[admin.Summary](): "summary",
	reflect.TypeFor[admin.Counts](): "counts", reflect.TypeFor[admin.Presence](): "presence", reflect.TypeFor[time.Time](): "time",
}

func jsonFields(t *testing.T) (facts []string) {
	for typ, label := range documents {
		facts = append(facts, fieldsOf("json "+label, typ)...)
	}
	// The CLI's own types cannot be imported.
	for _, tag := range regexp.MustCompile("`json:\"(\\w+)").FindAllStringSubmatch(readText(t, root+"cmd/millrace/migrate.go"), -1) {
		facts = append(facts, "json migrate."+tag[1])
	}
	return facts
}

// fieldsOf lists the fields that encoding/json writes for a struct, down to the documents in it.
func fieldsOf(path string, typ reflect.Type) (facts []string) {
	for field := range typ.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		inner, shape := field.Type, ""
		for ; slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Slice, reflect.Map}, inner.Kind()); inner = inner.Elem() {
			shape += map[reflect.Kind]string{reflect.Slice: "[]", reflect.Map: "{}"}[inner.Kind()]
		}
		switch below := path + "." + cmp.Or(name, field.Name); {
		case field.Anonymous && name == "" && documents[inner] != "":
			facts = append(facts, path+" = extends "+documents[inner])
		case field.Anonymous && name == "":
			facts = append(facts, fieldsOf(path, inner)...)
		case field.IsExported() && name != "-":
			facts = append(facts, below+" = "+shape+cmp.Or(documents[inner], strings.TrimRight(inner.Kind().String(), "123468")))
			if inner.Kind() == reflect.Struct && documents[inner] == "" {
				facts = append(facts, fieldsOf(below, inner)...)
			}
		}
	}
	return facts
}

// storedFiles lists the migrations, and the dumps that stand for the databases which ran them.
func storedFiles(t *testing.T) (facts []string) {
	for _, pattern := range []string{"store/migrations/*/*.sql", "integration/testdata/schema-*/*.sql"} {
		paths, err := fs.Glob(os.DirFS(root), pattern)
		require.NoError(t, err)
		for _, path := range paths {
			facts = append(facts, fmt.Sprintf("file %s = %x", path, sha256.Sum256([]byte(readText(t, root+path)))))
		}
	}
	return facts
}

// output runs a program that must succeed, and returns what it printed.
func output(t *testing.T, program string, args ...string) string {
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	require.NoError(t, err, cmd.String())
	return string(out)
}
