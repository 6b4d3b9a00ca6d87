//go:build unix

package main

import (
	"fmt"
	"path/filepath"
	"syscall"
)

func (f fault) losesMessages() bool { return f.action == purge || f.action == wipe }

// destroy purges or wipes the broker while a burst of orders waits in it. Under an ordinary load
// the handlers might have taken them all, and then the fault would prove nothing.
func (w *world) destroy(how action, burst int) {
	w.await("the writers", func() (bool, error) { // or a frozen one would keep its account locked
		n, err := w.number(w.ctx, countOpenAccounts)
		return n == 0, err
	})
	w.signal(syscall.SIGSTOP)
	w.publishAlone(burst)
	if how == purge {
		w.must(w.broker.purge(w.ctx))
		w.signal(syscall.SIGCONT)
		return
	}
	// The processes run during a wipe, and must find their way back by themselves.
	apart := w.breakLinks(fault{action: cut, target: onBroker, victim: everyone, node: everyone})
	apart.begin()
	w.signal(syscall.SIGCONT)
	w.must(w.broker.wipe(w.ctx))
	w.must(apart.end())
	w.settle()
}

func (st *stage) signal(sig syscall.Signal) {
	for _, in := range st.instances {
		in.signal(sig)
	}
}

// publishAlone has a process with no handlers write a burst of orders, and returns when the broker has confirmed nearly all of them.
func (st *stage) publishAlone(burst int) {
	publisher := &instance{spec: st.spec, fail: st.instances[0].fail}
	publisher.spec.Instance, publisher.spec.NoHandlers = instances, true
	publisher.log = filepath.Join(st.t.TempDir(), fmt.Sprintf("service-%d.log", instances))
	defer publisher.kill()
	st.must(publisher.start())
	countSent := fmt.Sprint("SELECT COUNT(*) FROM millrace_history WHERE id > ", st.awaitCount("SELECT COALESCE(MAX(id), 0) FROM millrace_history", 0))
	sent := st.awaitCount("SELECT COUNT(*) FROM accounts", 0) * burst * (1 + st.Readings) * 9 / 10
	st.allow(burst)
	st.awaitCount(countSent, sent)
}
