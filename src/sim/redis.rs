//! A real `redis-server` on a blocking socket, so that it takes no virtual time.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use tempfile::TempDir;

pub(super) type Words = Vec<Vec<u8>>;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Reply {
    Nil,
    Integer(i64),
    Text(Vec<u8>),
    Error(String),
    List(Vec<Reply>),
}

pub(super) struct Redis {
    server: Child,
    commands: BufReader<UnixStream>,
    monitor: BufReader<UnixStream>,
    _folder: TempDir,
}

pub(super) fn words(line: &str) -> Words {
    line.split(' ').map(Vec::from).collect()
}

impl Redis {
    pub(super) fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("redis.sock");
        let server = Command::new("redis-server")
            .args(["--port", "0", "--save", "", "--unixsocket", path.to_str().unwrap()])
            .current_dir(&folder)
            .stdout(Stdio::null())
            .spawn()
            .expect("the simulation needs redis-server on PATH");
        let connect = || {
            let tries = (0..2000).map(|_| UnixStream::connect(&path));
            let mut tries = tries.map(|it| it.inspect_err(|_| sleep(Duration::from_millis(5))));
            BufReader::new(tries.find_map(Result::ok).expect("redis-server did not start"))
        };
        let mut redis = Self { server, commands: connect(), monitor: connect(), _folder: folder };
        redis.monitor.get_mut().write_all(b"MONITOR\r\n").unwrap();
        read_reply(&mut redis.monitor);
        redis
    }

    pub(super) fn run(&mut self, commands: &[Words]) -> Vec<Reply> {
        let mut request = Vec::new();
        for words in commands {
            write!(request, "*{}\r\n", words.len()).unwrap();
            for word in words {
                write!(request, "${}\r\n", word.len()).unwrap();
                request.extend_from_slice(word);
                request.extend_from_slice(b"\r\n");
            }
        }
        self.commands.get_mut().write_all(&request).unwrap();
        commands.iter().map(|_| read_reply(&mut self.commands)).collect()
    }

    /// The server with gopher-lua lacks a working `acl_check_cmd`.
    pub(super) fn has_acl_check(&mut self) -> bool {
        let check = ["EVAL", "return redis.acl_check_cmd('PING')", "0"].map(Vec::from).into();
        self.run(&[check]) == [Reply::Integer(1)]
    }

    /// Every command that has run since the last call, those inside scripts too.
    pub(super) fn take_log(&mut self) -> Vec<Words> {
        let end = words("ECHO end-of-log");
        self.run(std::slice::from_ref(&end));
        let next = || {
            let mut line = String::new();
            self.monitor.read_line(&mut line).unwrap();
            Some(quoted_words(&line)).filter(|words| *words != end)
        };
        std::iter::from_fn(next).collect()
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        self.server.kill().and_then(|()| self.server.wait()).ok();
    }
}

fn read_reply(socket: &mut BufReader<UnixStream>) -> Reply {
    let mut line = Vec::new();
    socket.read_until(b'\n', &mut line).unwrap();
    let rest = String::from_utf8_lossy(&line[1..line.len() - 2]).into_owned();
    match (line[0], rest.parse::<i64>()) {
        (b'+', _) => Reply::Text(rest.into()),
        (b':', Ok(number)) => Reply::Integer(number),
        (b'$' | b'*', Ok(-1)) => Reply::Nil,
        (b'$', Ok(length)) => {
            let mut bytes = vec![0; length as usize + 2];
            socket.read_exact(&mut bytes).unwrap();
            bytes.truncate(length as usize);
            Reply::Text(bytes)
        }
        (b'*', Ok(length)) => Reply::List((0..length).map(|_| read_reply(socket)).collect()),
        _ => Reply::Error(rest),
    }
}

/// The words of a line of `MONITOR`, which quotes them as C would.
fn quoted_words(line: &str) -> Words {
    let (mut bytes, mut words) = (line.bytes(), Vec::new());
    while bytes.any(|byte| byte == b'"') {
        let mut word = Vec::new();
        loop {
            let mut next = || bytes.next().unwrap();
            word.push(match next() {
                b'"' => break,
                b'\\' => match next() {
                    b'x' => {
                        u8::from_str_radix(str::from_utf8(&[next(), next()]).unwrap(), 16).unwrap()
                    }
                    b'n' => b'\n',
                    b'r' => b'\r',
                    b't' => b'\t',
                    b'a' => 7,
                    b'b' => 8,
                    escaped => escaped,
                },
                plain => plain,
            });
        }
        words.push(word);
    }
    words
}
