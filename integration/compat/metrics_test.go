package compat_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
)

// A Desc shows its name and labels only as text.
var (
	descParts = regexp.MustCompile(`fqName: "(\w+)".*constLabels: \{(.*)\}, variableLabels: \{(.*)\}\}`)
	labelName = regexp.MustCompile(`(?:^|,)(\w+)`)
)

// A new label fails too, because it breaks queries that match the series of two metrics.
func TestReleasedMetricsKeepTheirLabels(t *testing.T) {
	collector, descs := newRouter(t).Collector(), make(chan *prometheus.Desc)
	go func() {
		collector.Describe(descs)
		close(descs)
	}()
	var metrics []string
	for desc := range descs {
		parts := descParts.FindStringSubmatch(desc.String())
		require.NotNil(t, parts, "cannot read %s", desc)
		var labels []string
		for _, match := range labelName.FindAllStringSubmatch(parts[2]+","+parts[3], -1) {
			labels = append(labels, match[1])
		}
		slices.Sort(labels)
		metrics = append(metrics, parts[1]+"{"+strings.Join(labels, ",")+"}")
	}
	keepsAll(t, "metrics.txt", metrics)
}
