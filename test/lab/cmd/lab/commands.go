//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"

	"github.com/meshupgrade/kubectl-meshupgrade/test/lab"
	"github.com/meshupgrade/kubectl-meshupgrade/test/lab/internal/process"
)

const (
	// serveCommand is what up runs in the background.
	serveCommand = "serve"
	// pidDescriptor is where serve inherits the locked pid file.
	pidDescriptor = 3

	pollInterval = 50 * time.Millisecond
	stopGrace    = 20 * time.Second
)

func up(ctx context.Context, state stateDir, serveFlags []string) error {
	// Building in the foreground shows the progress.
	if _, err := lab.Prepare(ctx, os.Stderr); err != nil {
		return err
	}
	for {
		pidFile, err := state.claim()
		if err == nil {
			return errors.Join(launch(ctx, state, pidFile, serveFlags), pidFile.Close())
		}
		if !errors.Is(err, errRunning) {
			return err
		}
		if state.ready() {
			fmt.Fprintln(os.Stderr, "lab: already up; source", state.envFile())
			return nil
		}
		if err := pause(ctx); err != nil {
			return err
		}
	}
}

// launch starts the background process, hands it the lock and waits until its cluster is ready.
func launch(ctx context.Context, state stateDir, pidFile *os.File, serveFlags []string) error {
	if err := os.RemoveAll(state.envFile()); err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	log, err := os.Create(state.logFile())
	if err != nil {
		return err
	}
	cmd := exec.Command(self, append([]string{serveCommand}, serveFlags...)...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.ExtraFiles = []*os.File{pidFile}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := errors.Join(cmd.Start(), log.Close()); err != nil {
		return err
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	for !state.ready() {
		select {
		case err := <-exited:
			return errors.Join(fmt.Errorf("the cluster did not start:\n%s", process.Tail(state.logFile(), 40)), err)
		case <-ctx.Done():
			return errors.Join(ctx.Err(), cmd.Process.Signal(syscall.SIGTERM))
		case <-time.After(pollInterval):
		}
	}
	fmt.Fprintln(os.Stderr, "lab: up; source", state.envFile())
	return nil
}

func serve(ctx context.Context, state stateDir, maxProxies int, topology lab.Topology) error {
	// The descriptor stays open until this process ends, and its children must not keep the lock.
	syscall.CloseOnExec(pidDescriptor)
	if _, err := syscall.Pwrite(pidDescriptor, []byte(strconv.Itoa(os.Getpid())), 0); err != nil {
		return fmt.Errorf("%s is only for up to run: %w", serveCommand, err)
	}
	cluster, err := start(ctx, lab.Options{Dir: string(state), Progress: os.Stderr, MaxProxies: maxProxies}, topology)
	if err != nil {
		return err
	}
	defer cluster.Stop()
	if err := state.writeEnv(cluster.Env()); err != nil {
		return err
	}
	<-ctx.Done()
	return os.RemoveAll(state.envFile())
}

// running is a lab or a pair of them.
type running interface {
	Env() []string
	Stop()
}

func start(ctx context.Context, options lab.Options, topology lab.Topology) (running, error) {
	if topology == "" {
		return lab.Start(ctx, options)
	}
	pair, err := lab.StartPair(ctx, options)
	if err != nil {
		return nil, err
	}
	if err := pair.Install(ctx, topology); err != nil {
		pair.Stop()
		return nil, err
	}
	return pair, nil
}

func down(ctx context.Context, state stateDir) error {
	killAt := time.Now().Add(stopGrace)
	for {
		pidFile, err := state.claim()
		if err == nil {
			return errors.Join(os.RemoveAll(string(state)), pidFile.Close())
		}
		if !errors.Is(err, errRunning) {
			return err
		}
		signal := syscall.SIGTERM
		if time.Now().After(killAt) {
			signal = syscall.SIGKILL
		}
		if pid, ok := state.pid(); ok {
			if err := syscall.Kill(pid, signal); err != nil && !errors.Is(err, syscall.ESRCH) {
				return fmt.Errorf("stopping process %d: %w", pid, err)
			}
		}
		if err := pause(ctx); err != nil {
			return err
		}
	}
}

func pause(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(pollInterval):
		return nil
	}
}
