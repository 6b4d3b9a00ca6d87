package router_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const alertRules = "../docs/alerts.rules.yml"

func metricsIn(text string) (names []string) {
	for _, found := range regexp.MustCompile(`(millrace_\w+?)(_count|_bucket)?\b`).FindAllStringSubmatch(text, -1) {
		names = append(names, found[1])
	}
	return names
}

func TestRulesAndDocsNameRealMetrics(t *testing.T) {
	collector, descs := onSQLite(t).Router().Collector(), make(chan *prometheus.Desc)
	go func() { collector.Describe(descs); close(descs) }()
	var described []string
	for desc := range descs {
		described = append(described, metricsIn(desc.String())...)
	}
	named := func(path, from string) []string {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		_, rest, _ := strings.Cut(string(text), from)
		names := metricsIn(rest)
		require.NotEmpty(t, names)
		assert.Subset(t, described, names, path)
		return names
	}
	named(alertRules, "")
	assert.Subset(t, named("../docs/production.md", "\n## Monitoring\n"), described) // the names above that heading are tables
}
