//go:build unix

package servers

import (
	"context"
	"fmt"
	"net/http"
)

// StartPrometheus starts Prometheus, which scrapes one target each second.
func StartPrometheus(ctx context.Context, host, path string) (*Server, error) {
	return launch(ctx, "prometheus", PrometheusProgram, 1, func(s *Server) error {
		s.url = "http://" + s.Addr()
		s.argv = []string{s.program, "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address=" + s.Addr()}
		s.ready = func(ctx context.Context) error {
			request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.url+"/-/ready", nil)
			if err != nil {
				return err
			}
			answer, err := http.DefaultClient.Do(request)
			if err != nil {
				return err
			}
			defer answer.Body.Close()
			if answer.StatusCode != http.StatusOK {
				return fmt.Errorf("it answers %s", answer.Status)
			}
			return nil
		}
		return s.write("prometheus.yml", fmt.Sprintf(
			"scrape_configs: [{job_name: test, scrape_interval: 1s, metrics_path: %q, static_configs: [{targets: [%q]}]}]\n", path, host))
	})
}
