package process

import (
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

// Loopback is the only address that the lab listens on.
const Loopback = "127.0.0.1"

// The range lies below the kernel's ephemeral ports, so an outgoing connection
// cannot take a port between its reservation and the child's bind.
const (
	firstPort = 16000
	portCount = 16000
)

var handedOut sync.Map

// FreeAddress returns a loopback host:port for a child program to listen on.
// It never returns the same one twice.
func FreeAddress() (string, error) {
	for range 1000 {
		address := net.JoinHostPort(Loopback, strconv.Itoa(firstPort+rand.IntN(portCount)))
		if _, taken := handedOut.LoadOrStore(address, true); taken {
			continue
		}
		if listener, err := net.Listen("tcp", address); err == nil {
			return address, listener.Close()
		}
	}
	return "", errors.New("found no free loopback port")
}

// Listen opens a loopback port for a server inside this program.
func Listen() (net.Listener, error) {
	return net.Listen("tcp", net.JoinHostPort(Loopback, "0"))
}
