package admin

import (
	"encoding/base64"
	"encoding/json"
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
		return place, refuse("%.40q is not the start of a page of this list: begin with the first page", after)
	}
	return place, nil
}
