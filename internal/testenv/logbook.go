package testenv

import (
	"strings"
	"sync"
)

// A LogBook collects text from many goroutines.
type LogBook struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *LogBook) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *LogBook) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// Count returns how often the book has a text.
func (b *LogBook) Count(text string) int { return strings.Count(b.String(), text) }
