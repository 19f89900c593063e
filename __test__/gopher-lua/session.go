// One client's commands. Scripts run here, and Redis gets every other command.
//
// For each script Redis also runs a placeholder, which has the script's flags and keys and does
// nothing. So Redis itself checks the ACL and its memory, counts the command and owns the cache.

package main

import (
	"io"
	"strings"
	"sync"
)

// No other client's command may run during a script.
var oneAtATime sync.Mutex

type session struct {
	redis *connection
	flags map[string][]string
	// The commands since MULTI, or nil outside a transaction.
	queued [][]string
	// Redis has refused a queued command, and so will refuse EXEC.
	isDoomed bool
}

// commandFlags gives the flags of each command, by its name in upper case.
func commandFlags(redis *connection) map[string][]string {
	defer redis.Close()
	flags := map[string][]string{}
	for _, command := range redis.run("COMMAND").([]reply) {
		fields := command.([]reply)
		flags[strings.ToUpper(fields[0].(string))] = textsOf(fields[2])
	}
	redis.run("CONFIG", "RESETSTAT")
	return flags
}

func (s *session) serve(client *connection) {
	defer s.redis.Close()
	defer client.Close()
	for {
		command, err := client.read()
		if err != nil {
			return
		}
		argv := textsOf(command)
		oneAtATime.Lock()
		answer := s.answer(argv)
		oneAtATime.Unlock()
		client.write(answer)
		client.out.Flush()
		if nameOf(argv) == "MONITOR" {
			io.Copy(client, s.redis.in)
		}
	}
}

func (s *session) answer(argv []string) reply {
	name, queued := nameOf(argv), s.queued
	switch {
	case queued == nil:
		answer := s.run(argv)
		if name == "MULTI" && !isFailure(answer) {
			s.queued, s.isDoomed = [][]string{}, false
		}
		return answer
	case name != "EXEC" && name != "DISCARD":
		answer := s.redis.run(argv...)
		s.queued, s.isDoomed = append(queued, argv), s.isDoomed || isFailure(answer)
		return answer
	}
	s.queued = nil
	if name == "DISCARD" || s.isDoomed || !hasScript(queued) {
		return s.redis.run(argv...)
	}
	s.redis.run("DISCARD")
	answers := []reply{}
	for _, command := range queued {
		answers = append(answers, s.run(command))
	}
	return answers
}

func (s *session) run(argv []string) reply {
	name := nameOf(argv)
	switch {
	case len(argv) < 3:
	case name == "EVAL" || name == "EVAL_RO":
		script, refusal := load(argv[1])
		if script == nil {
			return refusal
		}
		return s.evaluate(script, script.placeholder, argv)
	case name == "EVALSHA" || name == "EVALSHA_RO":
		if script := scripts[strings.ToLower(argv[1])]; script != nil {
			return s.evaluate(script, hashOf(script.placeholder), argv)
		}
	case name == "SCRIPT" && nameOf(argv[1:]) == "LOAD":
		script, refusal := load(argv[2])
		if script == nil {
			return refusal
		}
		if answer := s.redis.run("SCRIPT", "LOAD", script.placeholder); isFailure(answer) {
			return answer
		}
		return hashOf(argv[2])
	case name == "SCRIPT" && nameOf(argv[1:]) == "EXISTS":
		for at, hash := range argv {
			if script := scripts[strings.ToLower(hash)]; script != nil {
				argv[at] = hashOf(script.placeholder)
			}
		}
	}
	return s.redis.run(argv...)
}

// The placeholder returns the number of keys, once Redis has accepted that number.
func (s *session) evaluate(script *script, placeholder string, argv []string) reply {
	answer := s.redis.run(append([]string{argv[0], placeholder}, argv[2:]...)...)
	count, isAccepted := answer.(int64)
	if !isAccepted {
		return answer
	}
	keys, arguments := argv[3:3+count], argv[3+count:]
	isReadOnly := strings.HasSuffix(nameOf(argv), "_RO") || has(script.flags, "no-writes")
	declared := map[string]bool{}
	for _, key := range keys {
		declared[key] = true
	}
	return script.run(keys, arguments, func(command []string) reply {
		name := nameOf(command)
		switch {
		case has(s.flags[name], "noscript"):
			return failure("ERR This Redis command is not allowed from script")
		case name == "SELECT" && command[len(command)-1] != "0":
			return failure("ERR Upstash has only database 0")
		case has(s.flags[name], "write") && isReadOnly:
			return failure("ERR Write commands are not allowed from read-only scripts.")
		case !has(script.flags, keyLocking):
			return s.redis.run(command...)
		case name == "FLUSHDB" || name == "FLUSHALL":
			return failure("ERR " + strings.ToLower(name) + " is not allowed with " + keyLocking)
		}
		for _, key := range textsOf(s.redis.run(append([]string{"COMMAND", "GETKEYS"}, command...)...)) {
			if !declared[key] {
				return failure("ERR undeclared key with " + keyLocking + ": " + key)
			}
		}
		return s.redis.run(command...)
	})
}

func nameOf(argv []string) string {
	return strings.ToUpper(argv[0])
}

func hasScript(commands [][]string) bool {
	for _, argv := range commands {
		if name := nameOf(argv); strings.HasPrefix(name, "EVAL") || name == "SCRIPT" {
			return true
		}
	}
	return false
}

func has(words []string, wanted string) bool {
	for _, word := range words {
		if word == wanted {
			return true
		}
	}
	return false
}
