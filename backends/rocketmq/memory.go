package rocketmq

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"strings"
	"sync"

	"github.com/millrace-go/millrace/backends"
)

type notes = map[backends.Note]int64

// nickname stands for names in a [backends.Memory], which has little room.
func nickname(names ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(names, "/")))
	return fmt.Sprintf("%x", sum[:8])
}

// processMemory is the memory of a backend that has no database.
type processMemory struct {
	mu       sync.Mutex
	subjects map[string]notes
}

func newProcessMemory() *processMemory { return &processMemory{subjects: map[string]notes{}} }

func (m *processMemory) Load(_ context.Context, subject string) (notes, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return merged(m.subjects[subject], nil), nil
}

func (m *processMemory) Save(_ context.Context, subject string, more notes) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.subjects[subject] = merged(m.subjects[subject], more)
	return nil
}

func (m *processMemory) Forget(_ context.Context, subject string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.subjects, subject)
	return nil
}

func merged(old, more notes) notes {
	all := notes{}
	maps.Copy(all, old)
	maps.Copy(all, more)
	return all
}
