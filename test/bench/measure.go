//go:build unix

package main

import (
	"bytes"
	"fmt"
	"os/exec"
	"runtime"
	"slices"
	"syscall"
	"time"
)

// cost is what one whole process took.
type cost struct{ seconds, mebibytes float64 }

// measure runs a command to its end, and returns its standard output too. It may exit 0, or with one of the codes.
func measure(cmd *exec.Cmd, codes ...int) (cost, []byte, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	began := time.Now()
	if err := cmd.Run(); err != nil && !slices.Contains(codes, cmd.ProcessState.ExitCode()) {
		return cost{}, nil, fmt.Errorf("%s: %w\n%s%s", cmd, err, tail(stdout.Bytes()), tail(stderr.Bytes()))
	}
	spent := cost{seconds: time.Since(began).Seconds()}
	if usage, ok := cmd.ProcessState.SysUsage().(*syscall.Rusage); ok {
		spent.mebibytes = float64(usage.Maxrss) / 1024
		if runtime.GOOS == "darwin" {
			spent.mebibytes /= 1024
		}
	}
	return spent, stdout.Bytes(), nil
}

func tail(output []byte) []byte { return output[max(0, len(output)-2000):] }

// medians takes turns between the contestants, so that a busy spell slows them all alike.
func medians(runs int, contestants ...func() (cost, error)) ([]cost, error) {
	seconds, memory := make([][]float64, len(contestants)), make([][]float64, len(contestants))
	for range runs {
		for i, contestant := range contestants {
			spent, err := contestant()
			if err != nil {
				return nil, err
			}
			seconds[i], memory[i] = append(seconds[i], spent.seconds), append(memory[i], spent.mebibytes)
		}
	}
	costs := make([]cost, len(contestants))
	for i := range costs {
		costs[i] = cost{median(seconds[i]), median(memory[i])}
	}
	return costs, nil
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}
