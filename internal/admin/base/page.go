package base

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"math"

	"github.com/millrace-go/millrace/internal/tables"
)

// Page is a part of a list.
type Page[T any] struct {
	Items []T `json:"items"`
	// Next is empty on the last page. Otherwise, pass it as "after" for the next one.
	Next string `json:"next,omitempty"`
}

// Cut shortens rows, of which one more than limit was asked for. If some are left out, next encodes the place of the last that stays.
func Cut[Row, Place any](rows []Row, limit int, place func(Row) Place) (page []Row, next string) {
	if len(rows) <= limit {
		return rows, ""
	}
	return rows[:limit], NextAfter(place(rows[limit-1]))
}

// NextAfter encodes a [Page.Next].
func NextAfter[Place any](place Place) string {
	encoded, _ := json.Marshal(place) // numbers, names and bytes only
	return base64.RawURLEncoding.EncodeToString(encoded)
}

// PlaceAfter decodes a [Page.Next]. An empty one is the zero place.
func PlaceAfter[Place any](after string) (place Place, err error) {
	if after == "" {
		return place, nil
	}
	if encoded, err := base64.RawURLEncoding.DecodeString(after); err != nil || json.Unmarshal(encoded, &place) != nil {
		return place, Refuse("%.40q does not name a page of this list: pass what the page before gave, or begin with the first page", after)
	}
	return place, nil
}

// PageSize applies the default to a caller's limit.
func PageSize(limit int) int { return cmp.Or(max(limit, 0), tables.DefaultPageSize) }

// PageStart applies the default to the id before which a list of the newest rows begins.
func PageStart(before int64) int64 { return cmp.Or(max(before, 0), math.MaxInt64) }
