//go:build integration

package monitoring_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/millrace-go/millrace/internal/servers"
	"github.com/millrace-go/millrace/internal/testenv"
)

// The demo runs with the manifest's arguments, and a real Prometheus scrapes it as the manifest's annotations say.
func TestManifestAndDashboardOnTheDemo(t *testing.T) {
	t.Parallel()
	deployment, scaler := readManifests(t)
	pod := deployment.Spec.Template
	container := pod.Spec.Containers[0]
	port := container.Ports[0]
	require.Equal(t, fmt.Sprint(port.ContainerPort), pod.Annotations["prometheus.io/port"])
	args := slices.Clone(container.Args)
	address := slices.Index(args, fmt.Sprint(":", port.ContainerPort))
	require.NotEqual(t, -1, address, "the program must listen on the container's port")
	args[address] = "127.0.0.1:0"

	demo, host, open := startDemo(t, args)
	server, err := servers.StartPrometheus(t.Context(), host, pod.Annotations["prometheus.io/path"])
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, server.Stop()) })
	prometheus := api{t, server.URL()}
	testenv.Receive(t, open)

	for _, probe := range []*corev1.Probe{container.StartupProbe, container.LivenessProbe, container.ReadinessProbe} {
		require.Equal(t, port.Name, probe.HTTPGet.Port.String())
		testenv.Eventually(t, probe.HTTPGet.Path, func() bool {
			status, _ := get(t, "http://"+host+probe.HTTPGet.Path)
			return status == http.StatusOK
		})
	}
	require.Len(t, prometheus.awaitData(scaler.Spec.Triggers[0].Metadata.Query), 1, "KEDA needs one series")
	checkDashboard(t, prometheus)

	require.NoError(t, demo.Process.Signal(syscall.SIGTERM))
	require.NoError(t, demo.Wait())
}

func checkDashboard(t *testing.T, prometheus api) {
	text, err := os.ReadFile("../../docs/grafana.json")
	require.NoError(t, err)
	var dashboard struct {
		Templating struct {
			List []struct{ Name, Type, Query, AllValue string }
		}
		Panels []struct {
			Title, Type string
			Targets     []struct{ Expr, LegendFormat string }
		}
	}
	require.NoError(t, json.Unmarshal(text, &dashboard))

	variables := []string{"$__rate_interval", "1m"}
	for _, variable := range dashboard.Templating.List {
		if variable.Type != "query" {
			continue
		}
		parts := regexp.MustCompile(`^label_values\((.*), (\w+)\)$`).FindStringSubmatch(variable.Query)
		require.NotNil(t, parts, variable.Query)
		value := prometheus.awaitData(strings.NewReplacer(variables...).Replace(parts[1]))[0].Metric[parts[2]]
		require.NotEmpty(t, value, variable.Query)
		if variable.AllValue != "" {
			value = variable.AllValue
		}
		variables = append(variables, "$"+variable.Name, value)
	}
	require.NotEmpty(t, dashboard.Panels)
	for _, panel := range dashboard.Panels {
		require.Equal(t, panel.Type == "row", len(panel.Targets) == 0, panel.Title)
		for _, target := range panel.Targets {
			found := prometheus.awaitData(strings.NewReplacer(variables...).Replace(target.Expr))
			for _, label := range regexp.MustCompile(`{{(\w+)}}`).FindAllStringSubmatch(target.LegendFormat, -1) {
				require.NotEmpty(t, found[0].Metric[label[1]], "the legend of %s", panel.Title)
			}
		}
	}
}

// startDemo runs the demo on a broker, so that it has every metric. Open is closed once it has checked its books, and trades on.
func startDemo(t *testing.T, args []string) (demo *exec.Cmd, host string, open <-chan struct{}) {
	dir := t.TempDir()
	program, config := filepath.Join(dir, "demo"), filepath.Join(dir, "millrace.yaml")
	out, err := exec.CommandContext(t.Context(), "go", "build", "-C", "../..", "-o", program, "./cmd/demo").CombinedOutput()
	require.NoError(t, err, "%s", out)
	broker, err := servers.StartRedis(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, broker.Stop()) })
	builtIn, err := os.ReadFile("../../cmd/demo/sqlite.yaml")
	require.NoError(t, err)
	text := strings.Replace(string(builtIn), "driver: sqlite", "driver: sqlite, dsn: 'shop.db?_pragma=synchronous(off)'", 1)
	require.NoError(t, os.WriteFile(config, fmt.Appendf(nil, "%s\ntransport: {kind: redis, url: %q}\n", text, broker.URL()), 0o600))

	demo = exec.CommandContext(t.Context(), program, append(args, "--config", config, "--orders", "8", "--payment-timeout", "1s")...)
	demo.Dir, demo.Stderr = dir, t.Output()
	stdout, err := demo.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, demo.Start())
	t.Cleanup(func() { _ = demo.Wait() }) // after a failure, the end of the context has killed it
	lines, trading := bufio.NewScanner(stdout), make(chan struct{})
	for host == "" && lines.Scan() {
		if rest, ok := strings.CutPrefix(lines.Text(), "The metrics are at http://"); ok {
			host, _, _ = strings.Cut(rest, "/")
		}
	}
	_, _, err = net.SplitHostPort(host)
	require.NoError(t, err)
	go func() {
		for lines.Scan() {
			if strings.Contains(lines.Text(), "Ctrl-C") {
				close(trading)
			}
		}
	}()
	return demo, host, trading
}

// api asks Prometheus.
type api struct {
	t   *testing.T
	url string
}

type series struct {
	Metric map[string]string
	Value  [2]json.RawMessage // a time, and a number in quotes
}

// awaitData returns the result of a query once that has a number.
func (a api) awaitData(query string) []series {
	var answer struct{ Data struct{ Result []series } }
	testenv.Eventually(a.t, "data from "+query, func() bool {
		status, body := get(a.t, a.url+"/api/v1/query?query="+url.QueryEscape(query))
		require.Equal(a.t, http.StatusOK, status, "%s: %s", query, body)
		require.NoError(a.t, json.Unmarshal(body, &answer))
		return slices.ContainsFunc(answer.Data.Result, func(s series) bool { return string(s.Value[1]) != `"NaN"` })
	})
	return answer.Data.Result
}

func get(t *testing.T, address string) (status int, body []byte) {
	answer, err := http.Get(address)
	require.NoError(t, err)
	defer answer.Body.Close()
	body, err = io.ReadAll(answer.Body)
	require.NoError(t, err)
	return answer.StatusCode, body
}
