package recipes

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/router"
)

// Charge asks the gateway to take the money for an order.
type Charge struct {
	Order string `json:"order"`
	Cents int64  `json:"cents"`
}

// ChargeDue carries the charges that the gateway is to make.
var ChargeDue = router.NewTopic[Charge]("charge.due")

// ChargeThrough registers the handler "charge", which calls the gateway at url.
func ChargeThrough(r *router.Router, url string) {
	ChargeDue.HandleExternal(r, "charge", func(ctx context.Context, c Charge) error {
		req, err := newRequest(ctx, url, c)
		if err != nil {
			return err
		}
		req.Header.Set("Idempotency-Key", router.Message(ctx).IdempotencyKey)
		answer, err := http.DefaultClient.Do(req)
		if err != nil {
			return middleware.Outage(err)
		}
		defer answer.Body.Close()

		failure := fmt.Errorf("the gateway answered with status %d", answer.StatusCode)
		switch answer.StatusCode {
		case http.StatusOK:
			return nil
		case http.StatusTooManyRequests:
			return middleware.NotNow(failure, retryAfter(answer))
		case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
			return middleware.Outage(failure)
		case http.StatusPaymentRequired: // the card was declined
			return middleware.Permanent(failure)
		default:
			return failure
		}
	})
}

func newRequest(ctx context.Context, url string, c Charge) (*http.Request, error) {
	body, err := json.Marshal(c)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	return req, nil
}

// retryAfter reads the seconds that the gateway asks for. The bound keeps one wrong answer from putting a charge off for days.
func retryAfter(answer *http.Response) time.Duration {
	seconds, err := strconv.Atoi(answer.Header.Get("Retry-After"))
	if err != nil || seconds < 1 {
		seconds = 30
	}
	return time.Duration(min(seconds, 3600)) * time.Second
}
