package tables

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/sqldb"
)

// Sagas holds the instances of sagas, and the guards of their participants.
var Sagas sagas

type sagas struct{}

// The statuses of a saga instance.
const (
	SagaRunning   = "running"
	SagaUndoing   = "undoing"
	SagaStuck     = "stuck"
	SagaCompleted = "completed"
	SagaUndone    = "undone"
)

const guardPrefix = "guard/"

// SagaGuard is the name under which a participant records the commands of an action. No saga can have it.
func SagaGuard(action string) string { return guardPrefix + action }

// SagaRef names a row of [Sagas].
type SagaRef struct{ Service, Saga, ID string }

const whereSaga = " WHERE service = $1 AND saga = $2 AND id = $3"

// query binds the row's name to $1, $2 and $3.
func (ref SagaRef) query(sql string, more ...any) sqldb.Query {
	return sqldb.Q(sql, append([]any{ref.Service, ref.Saga, []byte(ref.ID)}, more...)...)
}

// Saga is a row of [Sagas].
type Saga struct {
	SagaRef
	// Status is empty in a row that [sagas.LockOrAdd] has just added.
	Status string
	// State is encoded by package saga, at Version.
	State    []byte
	Version  int
	Progress SagaProgress
	// EndedAt is zero unless the row may expire. Now is when it was read.
	CreatedAt, UpdatedAt, EndedAt, Now time.Time
}

const sagaColumns = "service, saga, id, status, version, progress, created_at, updated_at, ended_at, {now}"

func (r *Saga) scan(rows *sql.Rows, more ...any) error {
	return rows.Scan(append([]any{
		&r.Service, &r.Saga, &r.ID, &r.Status, &r.Version, &r.Progress, micros{&r.CreatedAt}, micros{&r.UpdatedAt}, micros{&r.EndedAt}, micros{&r.Now},
	}, more...)...)
}

// A SagaReader is [sagas.Get] or [sagas.Lock].
type SagaReader func(context.Context, sqldb.Querier, SagaRef) (Saga, error)

// Get returns the row, or [sql.ErrNoRows].
func (t sagas) Get(ctx context.Context, s sqldb.Querier, ref SagaRef) (Saga, error) {
	return t.get(ctx, s, ref, "")
}

// Lock is [sagas.Get] for a transaction that may change the row.
func (t sagas) Lock(ctx context.Context, tx sqldb.Querier, ref SagaRef) (Saga, error) {
	return t.get(ctx, tx, ref, " {lock}")
}

func (sagas) get(ctx context.Context, s sqldb.Querier, ref SagaRef, lock string) (Saga, error) {
	q := ref.query("SELECT " + sagaColumns + ", state FROM millrace_sagas" + whereSaga + lock)
	return only(collect(ctx, s, q, func(rows *sql.Rows, r *Saga) error { return r.scan(rows, &r.State) }))
}

// LockOrAdd is [sagas.Lock], but adds the row if it is missing. It waits for a transaction that is adding it.
func (t sagas) LockOrAdd(ctx context.Context, tx sqldb.Querier, ref SagaRef) (Saga, error) {
	// INSERT IGNORE would take a shared lock, and two transactions that hold one deadlock when both want more.
	err := tx.Do(ctx, ref.query("INSERT INTO millrace_sagas (service, saga, id, status, version, state, progress, created_at, updated_at) VALUES ($1, $2, $3, '', 0, $4, $4, {now}, {now}) "+
		tx.Pick("ON DUPLICATE KEY UPDATE version = version", "ON CONFLICT DO NOTHING", "ON CONFLICT DO NOTHING"), []byte{}))
	if err != nil {
		return Saga{}, err
	}
	row, err := t.Lock(ctx, tx, ref)
	if errors.Is(err, sql.ErrNoRows) { // it has just expired
		err = sqldb.ErrConflict
	}
	return row, err
}

// Save writes a row that tx has locked.
func (sagas) Save(ctx context.Context, tx sqldb.Querier, r Saga) error {
	progress, err := r.Progress.encode()
	if err != nil {
		return err
	}
	ended := "NULL"
	if !r.EndedAt.IsZero() {
		ended = "{now}"
	}
	return tx.Do(ctx, r.query("UPDATE millrace_sagas SET status = $4, version = $5, state = $6, progress = $7, updated_at = {now}, ended_at = "+ended+whereSaga,
		r.Status, r.Version, r.State, progress))
}

// Names returns the service's sagas that have any instance. It reads one index entry for each.
func (sagas) Names(ctx context.Context, s sqldb.Querier, service string) ([]string, error) {
	names, err := distinct(ctx, s, "", "SELECT saga FROM millrace_sagas WHERE service = $2 AND saga > $1 ORDER BY saga LIMIT 1", service)
	return slices.DeleteFunc(names, func(name string) bool { return strings.HasPrefix(name, guardPrefix) }), err
}

// Count counts a saga's instances that have the status.
func (sagas) Count(ctx context.Context, s sqldb.Querier, service, saga, status string) (n int64, err error) {
	err = s.Get(ctx, sqldb.Q("SELECT COUNT(*) FROM millrace_sagas"+s.Index("millrace_sagas_list")+" WHERE service = $1 AND saga = $2 AND status = $3", service, saga, status), &n)
	return n, err
}

// SagaPlace is a place in the list of instances. Its ID is bytes, so that it survives JSON.
type SagaPlace struct {
	At   int64
	Saga string
	ID   []byte
}

// Place returns the row's place in the list.
func (r Saga) Place() SagaPlace { return SagaPlace{r.UpdatedAt.UnixMicro(), r.Saga, []byte(r.ID)} }

// A SagaPage chooses instances of some sagas that have one of the statuses.
type SagaPage struct {
	Service         string
	Sagas, Statuses []string
	// ID, if set, chooses one instance of each saga, and Limit does not apply. Spaces around it are ignored if no instance has them.
	ID    string
	After SagaPlace
	Limit int
}

// List returns the rows last changed first. The first Limit of them are the page.
func (t sagas) List(ctx context.Context, s sqldb.Querier, p SagaPage) (found []Saga, err error) {
	before := cmp.Or(p.After.At, math.MaxInt64/2)
	if p.ID != "" {
		if found, err = t.WithID(ctx, s, p.Service, p.Sagas, p.ID); err == nil && len(found) == 0 {
			found, err = t.WithID(ctx, s, p.Service, p.Sagas, strings.TrimSpace(p.ID))
		}
		return slices.DeleteFunc(found, func(r Saga) bool { return !slices.Contains(p.Statuses, r.Status) || r.UpdatedAt.UnixMicro() >= before }), err
	}
	// The index gives each saga and status in order, so the page is a merge of their first rows.
	for _, name := range p.Sagas {
		beforeID := string(p.After.ID)
		if name < p.After.Saga {
			beforeID += "\x00" // its instance with the very same id comes later in the order
		}
		for _, status := range p.Statuses {
			q := sqldb.Q("SELECT "+sagaColumns+" FROM millrace_sagas"+s.Index("millrace_sagas_list")+" WHERE service = $1 AND saga = $2 AND status = $3 "+
				"AND updated_at <= $4 AND (updated_at < $4 OR id < $5) ORDER BY updated_at DESC, id DESC LIMIT $6", p.Service, name, status, before, []byte(beforeID), p.Limit)
			rows, err := collect(ctx, s, q, func(rows *sql.Rows, r *Saga) error { return r.scan(rows) })
			if err != nil {
				return nil, err
			}
			found = append(found, rows...)
		}
	}
	slices.SortFunc(found, func(x, y Saga) int {
		return cmp.Or(y.UpdatedAt.Compare(x.UpdatedAt), cmp.Compare(y.ID, x.ID), cmp.Compare(y.Saga, x.Saga))
	})
	// An instance that changed between two of those reads was found twice. The first is the newer.
	seen := map[SagaRef]bool{}
	return slices.DeleteFunc(found, func(r Saga) (again bool) {
		again, seen[r.SagaRef] = seen[r.SagaRef], true
		return again
	}), nil
}

// WithID returns the instances of those sagas that have the id, without their states.
func (sagas) WithID(ctx context.Context, s sqldb.Querier, service string, names []string, id string) (found []Saga, err error) {
	for i := 0; i < len(names) && err == nil; i++ {
		var rows []Saga
		q := SagaRef{service, names[i], id}.query("SELECT " + sagaColumns + " FROM millrace_sagas" + whereSaga)
		rows, err = collect(ctx, s, q, func(rows *sql.Rows, r *Saga) error { return r.scan(rows) })
		found = append(found, rows...)
	}
	return found, err
}

// A SagaClue is what a command, an undo, a reply, a timer or a request says about its instance. Topic is the saga's own.
type SagaClue struct {
	Topic string
	Call  envelope.Call
}

// Related returns the service's instances that have the id, unless that is empty, and those that the clues name.
func (t sagas) Related(ctx context.Context, s sqldb.Querier, service, id string, clues []SagaClue) (found []Saga, err error) {
	if id != "" {
		var names []string
		if names, err = t.Names(ctx, s, service); err == nil {
			found, err = t.WithID(ctx, s, service, names, id)
		}
	}
	for i := 0; i < len(clues) && err == nil; i++ {
		call := clues[i].Call
		named := func(r Saga) bool { return r.Progress.Token == call.Token }
		if saga, ours := strings.CutPrefix(clues[i].Topic, envelope.SagaTopic(service, "")); ours && call.ID != "" && envelope.CheckName("", saga) == nil && !slices.ContainsFunc(found, named) {
			var rows []Saga
			if rows, err = t.WithID(ctx, s, service, []string{saga}, call.ID); slices.ContainsFunc(rows, named) {
				found = append(found, rows...)
			}
		}
	}
	return found, err
}

// Expire deletes the service's instances and guards that ended longer than keep ago.
func (sagas) Expire(ctx context.Context, db *sqldb.DB, service string, keep time.Duration) error {
	return expire(ctx, db, "millrace_sagas", "ended_at", service, keep)
}
