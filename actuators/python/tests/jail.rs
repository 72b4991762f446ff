//! What a jailed program can reach, tried on files and sockets that each test makes.
#![cfg(target_os = "linux")]

use std::fs;
use std::io::Read;
use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::process::Stdio;
use std::time::Duration;

use sendonce_python::Interpreter;
use sendonce_python::jail::{Jail, Jailed, Limits};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{ChildStdin, ChildStdout, Command};

const REFUSED: &str = "PermissionError";
const PATIENCE: Duration = Duration::from_secs(60);

struct Inmate {
    jailed: Jailed,
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
}

impl Inmate {
    async fn of(mut jail: Jail) -> Self {
        let python = Interpreter::find().await.unwrap();
        jail.readable.extend(python.readable);
        let mut command = Command::new(python.program);
        command.args(["-I", "-c", include_str!("attempts.py")]).env("LANG", "C.UTF-8");
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut jailed = jail.spawn(command).unwrap();
        let (input, output) = (jailed.child.stdin.take().unwrap(), jailed.child.stdout.take().unwrap());
        Self { jailed, input, output: BufReader::new(output).lines() }
    }

    async fn tries(&mut self, code: &str) -> String {
        self.input.write_all(format!("{code}\n").as_bytes()).await.unwrap();
        self.output.next_line().await.unwrap().unwrap()
    }
}

#[tokio::test]
async fn only_the_given_files_open_and_a_hidden_folder_stays_shut() {
    let root = tempfile::tempdir().unwrap();
    let [read, ledger, write, other] =
        ["read", "read/deep/ledger", "write", "other"].map(|name| root.path().join(name));
    for folder in [&read, &ledger, &write, &other] {
        fs::create_dir_all(folder).unwrap();
        fs::write(folder.join("file"), "text").unwrap();
    }
    std::os::unix::fs::symlink(&ledger, read.join("link")).unwrap();
    let jail = Jail { readable: vec![read], writable: vec![write], hidden: vec![ledger], ..Jail::default() };
    let mut inmate = Inmate::of(jail).await;
    inmate.tries(&format!("os.chdir({:?})", root.path())).await;

    assert_eq!(inmate.tries("open('read/file').read()").await, "'text'");
    assert_eq!(inmate.tries("open('write/new', 'w').write('abc')").await, "3");
    for attempt in [
        "open('other/file')",
        "os.listdir('other')",
        "open('read/deep/ledger/file')",
        "open('read/link/file')",
        "open('read/file', 'a')",
        "os.open('read/file', os.O_TRUNC)",
        "os.remove('other/file')",
        "os.fchmod(os.open('read/file', 0), 0o777)",
        "os.utime('other/file')",
        "os.chmod('other/file', 0o777)",
        "os.chmod('write', 0o777)",
        "os.symlink('../other/file', 'write/link') or os.chmod('write/link', 0o777)",
        "open(f'/proc/{os.getppid()}/status')",
    ] {
        assert_eq!(inmate.tries(attempt).await, REFUSED, "{attempt}");
    }
    inmate
        .tries("os.chmod('write/new', 0o4750), os.utime('write/new', (1, 2)), shutil.copy2('write/new', 'write/copy')")
        .await;
    assert_eq!(inmate.tries("oct((it := os.stat('write/copy')).st_mode), it.st_mtime").await, "('0o100750', 2.0)");
    assert_eq!(inmate.tries("list(os.environ)").await, "['LANG']");
}

#[tokio::test]
async fn only_the_given_port_and_socket_connect() {
    let root = tempfile::tempdir().unwrap();
    let [given, other] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [port, other_port] = [&given, &other].map(|listener| listener.local_addr().unwrap().port());
    let _same_port_elsewhere = TcpListener::bind(("127.0.0.2", port)).unwrap();
    let [socket, other_socket] = ["given", "other"].map(|name| root.path().join(name));
    let _listeners = [&socket, &other_socket].map(|path| UnixListener::bind(path).unwrap());
    let mut inmate = Inmate::of(Jail { ports: vec![port], sockets: vec![socket.clone()], ..Jail::default() }).await;

    assert_eq!(inmate.tries(&format!("connect({socket:?})")).await, "5");
    assert_eq!(inmate.tries(&format!("connect(('127.0.0.1', {port}))")).await, "5");
    let mut heard = String::new();
    given.accept().unwrap().0.read_to_string(&mut heard).unwrap();
    assert_eq!(heard, "hello");
    for attempt in [
        &format!("connect(('127.0.0.1', {other_port}))"),
        &format!("connect(('127.0.0.2', {port}))"),
        &format!("connect({other_socket:?})"),
        &format!("socket.socket().sendto(b'x', socket.MSG_FASTOPEN, ('127.0.0.1', {other_port}))"),
        "socket.socket(type=socket.SOCK_DGRAM)",
        "socket.socketpair(type=socket.SOCK_DGRAM)",
        "socket.socket().bind(('127.0.0.1', 0))",
    ] {
        assert_eq!(inmate.tries(attempt).await, REFUSED, "{attempt}");
    }
}

#[tokio::test]
async fn a_socket_that_the_program_could_replace_is_refused() {
    let root = tempfile::tempdir().unwrap();
    let jail = Jail { writable: vec![root.path().into()], sockets: vec![root.path().join("bus")], ..Jail::default() };
    assert_eq!(jail.spawn(Command::new("/bin/true")).err().unwrap().code, "bad_jail");
}

#[tokio::test]
async fn processes_signals_and_memory_are_bounded() {
    let limits = Limits { memory_bytes: 200 << 20, ..Limits::default() };
    let mut inmate = Inmate::of(Jail { limits, ..Jail::default() }).await;
    let start = "subprocess.call([sys.executable, '-c', 'exit(7)'])";

    assert_eq!(inmate.tries(start).await, REFUSED);
    inmate.jailed.permit_fork();
    assert_eq!(inmate.tries(start).await, "7");
    assert_eq!(inmate.tries(start).await, REFUSED);
    assert_eq!(inmate.tries("os.kill(os.getpid(), 0)").await, "None");
    assert_eq!(inmate.tries("os.kill(os.getppid(), 0)").await, REFUSED);
    assert_eq!(inmate.tries("len(bytearray(100 << 20))").await, "104857600");
    assert_eq!(inmate.tries("len(bytearray(300 << 20))").await, "MemoryError");
    assert_eq!(inmate.tries("mmap.mmap(-1, 300 << 20)").await, REFUSED);
}

#[tokio::test]
async fn processes_and_threads_that_race_stay_within_their_number() {
    let (limits, readable) = (Limits { tasks: Some(20), ..Limits::default() }, vec!["/bin/sleep".into()]);
    let mut inmate = Inmate::of(Jail { limits, readable, processes: true, ..Jail::default() }).await;
    // Those that have ended count no longer.
    let in_turn = "sum(subprocess.call(['/bin/sleep', '0']) == 0 for _ in range(25))";
    assert_eq!(inmate.tries(in_turn).await, "25");
    assert_eq!(inmate.tries("crowd()").await, "20");
}

#[tokio::test]
async fn a_part_of_a_core_is_one_core_with_pauses() {
    let limits = Limits { millicores: Some(100), ..Limits::default() };
    let mut inmate = Inmate::of(Jail { limits, ..Jail::default() }).await;
    assert_eq!(inmate.tries("len(os.sched_getaffinity(0))").await, "1");
    assert_eq!(inmate.tries("os.sched_setaffinity(0, range(64))").await, "OSError");

    inmate.input.write_all(b"all(iter(object, 0))\n").await.unwrap();
    let status = format!("/proc/{}/status", inmate.jailed.child.id().unwrap());
    let seen = async {
        for state in ["(running)", "(stopped)", "(running)"] {
            while !fs::read_to_string(&status).unwrap().contains(state) {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        }
    };
    tokio::time::timeout(PATIENCE, seen).await.unwrap();
}

#[tokio::test]
async fn nothing_outlives_its_jail() {
    let mut inmate = Inmate::of(Jail { processes: true, ..Jail::default() }).await;
    let linger = "subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(600)']";
    assert_eq!(inmate.tries(&format!("{linger}, start_new_session=True)")).await, REFUSED);
    assert_eq!(inmate.tries(&format!("{linger}).poll()")).await, "None");

    drop(inmate.jailed);
    // The grandchild holds the same pipe, so it ends only when both are dead.
    let ended = tokio::time::timeout(PATIENCE, inmate.output.next_line()).await;
    assert_eq!(ended.unwrap().unwrap(), None);
}

#[tokio::test]
async fn node_runs_and_reaches_its_port() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let found = Command::new("node").args(["-p", "process.execPath"]).output().await.unwrap();
    let node = String::from_utf8(found.stdout).unwrap().trim().to_owned();
    let mut command = Command::new(&node);
    command
        .args(["-e", &format!("net.connect({port}, '127.0.0.1').end('hello', () => process.exit())")])
        .stdin(Stdio::null());
    // Debian's build keeps parts of itself apart from the program.
    let readable = [&node, "/usr/share/nodejs", "/etc/ssl/openssl.cnf"].map(Into::into).into();
    let mut jailed = Jail { readable, ports: vec![port], ..Jail::default() }.spawn(command).unwrap();

    assert!(jailed.child.wait().await.unwrap().success());
    let mut heard = String::new();
    listener.accept().unwrap().0.read_to_string(&mut heard).unwrap();
    assert_eq!(heard, "hello");
}
