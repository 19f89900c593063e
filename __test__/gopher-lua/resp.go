// Redis's protocol, RESP2.

package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
)

// A reply is nil, an int64, a string, a status, a failure or a []reply.
type (
	reply   any
	status  string
	failure string
)

type connection struct {
	net.Conn
	in  *bufio.Reader
	out *bufio.Writer
}

func newConnection(socket net.Conn) *connection {
	return &connection{socket, bufio.NewReader(socket), bufio.NewWriter(socket)}
}

// run sends a command to Redis, and gives the reply.
func (c *connection) run(argv ...string) reply {
	items := make([]reply, len(argv))
	for at, argument := range argv {
		items[at] = argument
	}
	c.write(items)
	must(c.out.Flush())
	answer, err := c.read()
	must(err)
	return answer
}

func (c *connection) read() (reply, error) {
	line, err := c.in.ReadString('\n')
	if err != nil {
		return nil, err
	}
	kind, rest := line[0], line[1:len(line)-2]
	number, _ := strconv.ParseInt(rest, 10, 64)
	switch {
	case kind == '+':
		return status(rest), nil
	case kind == '-':
		return failure(rest), nil
	case kind == ':':
		return number, nil
	case number < 0:
		return nil, nil
	case kind == '$':
		bytes := make([]byte, number+2)
		_, err = io.ReadFull(c.in, bytes)
		return string(bytes[:number]), err
	case kind == '*':
		items := make([]reply, number)
		for at := 0; at < len(items) && err == nil; at++ {
			items[at], err = c.read()
		}
		return items, err
	}
	// An inline command, such as MONITOR.
	return []reply{strings.TrimSpace(line)}, nil
}

var oneLine = strings.NewReplacer("\r", " ", "\n", " ")

func (c *connection) write(value reply) {
	switch value := value.(type) {
	case nil:
		c.out.WriteString("$-1\r\n")
	case int64:
		fmt.Fprintf(c.out, ":%d\r\n", value)
	case status:
		fmt.Fprintf(c.out, "+%s\r\n", oneLine.Replace(string(value)))
	case failure:
		fmt.Fprintf(c.out, "-%s\r\n", oneLine.Replace(string(value)))
	case string:
		fmt.Fprintf(c.out, "$%d\r\n%s\r\n", len(value), value)
	case []reply:
		fmt.Fprintf(c.out, "*%d\r\n", len(value))
		for _, item := range value {
			c.write(item)
		}
	}
}

// textsOf gives the strings of a list. Any other reply has none.
func textsOf(list reply) (texts []string) {
	items, _ := list.([]reply)
	for _, item := range items {
		texts = append(texts, fmt.Sprint(item))
	}
	return texts
}

func isFailure(value reply) bool {
	_, is := value.(failure)
	return is
}
