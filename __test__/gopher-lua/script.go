// Scripts on gopher-lua, with its default limits and only the functions that Upstash's docs name.

package main

import (
	"crypto/sha1"
	"fmt"
	"regexp"
	"strings"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/parse"
)

const (
	keyLocking = "allow-key-locking"
	chunkName  = "@user_script"
	// Upstash starts a compile error and a runtime error with these words.
	scriptFailed = "ERR Error running script: "
)

type script struct {
	code        *lua.FunctionProto
	flags       []string
	placeholder string
}

// The scripts that have compiled, by hash. Redis's cache decides which of them a client may call.
var scripts = map[string]*script{}

var (
	shebangLine = regexp.MustCompile(`^#![^\n]*`)
	lockingFlag = regexp.MustCompile(keyLocking + ",|,?" + keyLocking)
)

func hashOf(text string) string {
	return fmt.Sprintf("%x", sha1.Sum([]byte(text)))
}

// load gives the compiled script, or else the refusal.
func load(text string) (*script, reply) {
	hash, shebang := hashOf(text), shebangLine.FindString(text)
	if known := scripts[hash]; known != nil {
		return known, nil
	}
	var code *lua.FunctionProto
	chunk, err := parse.Parse(strings.NewReader(text[len(shebang):]), chunkName)
	if err == nil {
		code, err = lua.Compile(chunk, chunkName)
	}
	if err != nil {
		return nil, failure(scriptFailed + strings.TrimSpace(err.Error()))
	}
	_, flags, _ := strings.Cut(strings.TrimSpace(shebang), "flags=")
	placeholder := lockingFlag.ReplaceAllString(shebang, "") + "\nreturn #KEYS -- " + hash
	scripts[hash] = &script{code, strings.Split(flags, ","), placeholder}
	return scripts[hash], nil
}

func (s *script) run(keys, arguments []string, send func([]string) reply) reply {
	state := lua.NewState(lua.Options{SkipOpenLibs: true})
	defer state.Close()
	for _, open := range []lua.LGFunction{lua.OpenBase, lua.OpenTable, lua.OpenString, lua.OpenMath} {
		state.Push(state.NewFunction(open))
		state.Call(0, 0)
	}
	for name, texts := range map[string][]string{"KEYS": keys, "ARGV": arguments} {
		list := state.CreateTable(len(texts), 0)
		for _, text := range texts {
			list.Append(lua.LString(text))
		}
		state.SetGlobal(name, list)
	}
	state.SetGlobal("redis", state.SetFuncs(state.NewTable(), redisFunctions(send)))

	state.Push(&lua.LFunction{Env: state.G.Global, Proto: s.code})
	err := state.PCall(0, 1, nil)
	if err == nil {
		return fromLua(state.Get(-1))
	}
	thrown := err.(*lua.ApiError).Object
	if answer := fromLua(thrown); isFailure(answer) {
		return answer
	}
	return failure(scriptFailed + thrown.String())
}

func redisFunctions(send func([]string) reply) map[string]lua.LGFunction {
	call := func(state *lua.LState) reply {
		argv := []string{state.CheckString(1)}
		for at := 2; at <= state.GetTop(); at++ {
			if !lua.LVCanConvToString(state.Get(at)) {
				return failure("ERR Lua redis lib command arguments must be strings or integers")
			}
			argv = append(argv, state.ToString(at))
		}
		return send(argv)
	}
	giving := func(answer func(*lua.LState) reply) lua.LGFunction {
		return func(state *lua.LState) int {
			state.Push(toLua(state, answer(state)))
			return 1
		}
	}
	functions := map[string]lua.LGFunction{
		"pcall": giving(call),
		"call": giving(func(state *lua.LState) reply {
			answer := call(state)
			if isFailure(answer) {
				state.Error(toLua(state, answer), 0)
			}
			return answer
		}),
		"sha1hex":      giving(func(state *lua.LState) reply { return hashOf(state.CheckString(1)) }),
		"status_reply": giving(func(state *lua.LState) reply { return status(state.CheckString(1)) }),
		"error_reply":  giving(func(state *lua.LState) reply { return failure(state.CheckString(1)) }),
	}
	if undocumented == "raising" {
		raise := func(state *lua.LState) int {
			state.RaiseError("this function is not supported")
			return 0
		}
		functions["acl_check_cmd"], functions["setresp"] = raise, raise
	}
	return functions
}

func toLua(state *lua.LState, value reply) lua.LValue {
	tableWith := func(field, text string) lua.LValue {
		table := state.CreateTable(0, 1)
		table.RawSetString(field, lua.LString(text))
		return table
	}
	switch value := value.(type) {
	case int64:
		return lua.LNumber(value)
	case string:
		return lua.LString(value)
	case status:
		return tableWith("ok", string(value))
	case failure:
		return tableWith("err", string(value))
	case []reply:
		list := state.CreateTable(len(value), 0)
		for _, item := range value {
			list.Append(toLua(state, item))
		}
		return list
	}
	return lua.LFalse
}

func fromLua(value lua.LValue) reply {
	switch value := value.(type) {
	case lua.LNumber:
		return int64(value)
	case lua.LString:
		return string(value)
	case *lua.LTable:
		if text, is := value.RawGetString("err").(lua.LString); is {
			return failure(text)
		}
		if text, is := value.RawGetString("ok").(lua.LString); is {
			return status(text)
		}
		items := []reply{}
		for at := 1; value.RawGetInt(at) != lua.LNil; at++ {
			items = append(items, fromLua(value.RawGetInt(at)))
		}
		return items
	}
	if value == lua.LTrue {
		return int64(1)
	}
	return nil
}
