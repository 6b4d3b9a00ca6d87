package admin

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

// cut shortens rows, of which one more than limit was asked for. If some are left out, next encodes the place of the last that stays.
func cut[Row, Place any](rows []Row, limit int, place func(Row) Place) (page []Row, next string) {
	if len(rows) <= limit {
		return rows, ""
	}
	return rows[:limit], nextAfter(place(rows[limit-1]))
}

// nextAfter encodes a [Page.Next].
func nextAfter[Place any](place Place) string {
	encoded, _ := json.Marshal(place) // numbers, names and bytes only
	return base64.RawURLEncoding.EncodeToString(encoded)
}

// placeAfter decodes a [Page.Next]. An empty one is the zero place.
func placeAfter[Place any](after string) (place Place, err error) {
	if after == "" {
		return place, nil
	}
	if encoded, err := base64.RawURLEncoding.DecodeString(after); err != nil || json.Unmarshal(encoded, &place) != nil {
		return place, refuse("%.40q does not name a page of this list: pass what the page before gave, or begin with the first page", after)
	}
	return place, nil
}

// pageSize applies the default to a caller's limit.
func pageSize(limit int) int { return cmp.Or(max(limit, 0), tables.DefaultPageSize) }

// pageStart applies the default to the id before which a list of the newest rows begins.
func pageStart(before int64) int64 { return cmp.Or(max(before, 0), math.MaxInt64) }
