package recipes

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"

	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

// Capture is the provider's event that a payment has arrived.
type Capture struct {
	EventID string `json:"event_id"`
	Order   string `json:"order"`
	Cents   int64  `json:"cents"`
}

// Captured carries the provider's events.
var Captured = router.NewTopic[Capture]("payment.captured")

// Webhook stores each event and answers. The handler "books" does the work later, once for each event id.
func Webhook(r *router.Router, db *sql.DB, secret []byte) http.HandlerFunc {
	Captured.Handle(r, "books", func(ctx context.Context, tx *sql.Tx, c Capture) error {
		_, err := tx.ExecContext(ctx, "INSERT INTO receipts (order_id, cents) VALUES ($1, $2)", c.Order, c.Cents)
		return err
	})
	return func(w http.ResponseWriter, req *http.Request) {
		c, err := readSigned(w, req, secret)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		err = transact(req.Context(), db, func(tx *sql.Tx) error {
			return Captured.Publish(req.Context(), r, tx, c, outbox.ID(c.EventID))
		})
		switch {
		case err == nil:
			w.WriteHeader(http.StatusNoContent) // only after the commit
		case errors.Is(err, outbox.ErrInvalid):
			http.Error(w, "event_id is missing or too long", http.StatusBadRequest)
		default:
			slog.Error("cannot store a webhook's event", "event", c.EventID, "error", err)
			http.Error(w, "try again", http.StatusServiceUnavailable)
		}
	}
}

// readSigned stands for your provider's way of signing a request.
func readSigned(w http.ResponseWriter, req *http.Request, secret []byte) (c Capture, err error) {
	body, err := io.ReadAll(http.MaxBytesReader(w, req.Body, 1<<20))
	if err != nil {
		return c, err
	}
	mac := hmac.New(sha256.New, secret)
	mac.Write(body)
	if signature, err := hex.DecodeString(req.Header.Get("Signature")); err != nil || !hmac.Equal(signature, mac.Sum(nil)) {
		return c, errors.New("the signature is wrong")
	}
	err = json.Unmarshal(body, &c)
	return c, err
}
