package router

import "github.com/millrace-go/millrace/internal/tables"

// WithProgramVersion sets the version that operators see for this instance.
// Default: the version or the commit that the go command recorded in the program.
func WithProgramVersion(version string) Option {
	return func(r *Router) { r.programVersion = version }
}

// join puts all that the router runs in the process's heartbeat, until leave is called.
func (r *Router) join() (leave func()) {
	roles := []string{tables.OutboxQueue(r.cfg.Service)}
	for _, h := range r.handlers {
		roles = append(roles, tables.HandlerQueue(r.cfg.Service, h.name))
	}
	for _, s := range r.schedules {
		roles = append(roles, s.Role())
	}
	return r.db().Join(r.cfg.Service, roles...)
}
