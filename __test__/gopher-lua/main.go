// A stand-in for redis-server that runs scripts on gopher-lua, as Upstash most likely does.
//
// The program starts the real redis-server with the same arguments, and is a proxy in front of that
// server. So a test runs on gopher-lua if this program comes first on PATH.
package main

import (
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

// build.mjs sets both variables.
var (
	redisServer string
	// "missing" leaves acl_check_cmd and setresp out. With "raising", both only raise an error.
	undocumented string
)

func main() {
	// Linux sends Pdeathsig when the thread that started the child ends.
	runtime.LockOSThread()
	arguments, path := os.Args[1:], ""
	for at := 1; at < len(arguments); at++ {
		if arguments[at-1] == "--unixsocket" {
			path = arguments[at]
			arguments[at] += "~"
		}
	}
	server := exec.Command(redisServer, arguments...)
	if path == "" {
		log.Fatal(syscall.Exec(server.Path, server.Args, os.Environ()))
	}
	server.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(server.Start())
	go func() { log.Fatal("redis-server has ended: ", server.Wait()) }()

	flags := commandFlags(dial(path + "~"))
	listener, err := net.Listen("unix", path)
	must(err)
	fmt.Println("Ready to accept connections")
	for {
		client, err := listener.Accept()
		must(err)
		go (&session{redis: dial(path + "~"), flags: flags}).serve(newConnection(client))
	}
}

// dial waits until Redis listens.
func dial(path string) *connection {
	for {
		if socket, err := net.Dial("unix", path); err == nil {
			return newConnection(socket)
		}
		time.Sleep(time.Millisecond)
	}
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
