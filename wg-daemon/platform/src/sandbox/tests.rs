//! Each test confines one thread of its own, and tries things on files and sockets
//! that it has made itself.

use std::fs::{self, File};
use std::io;
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::unix::net::{UnixDatagram, UnixListener, UnixStream};
use std::process::Command;

use nix::sys::signal::kill;
use nix::sys::socket::{AddressFamily, SockFlag, SockProtocol, SockType, socket};
use nix::unistd::Pid;

use super::{Exceptions, files, filter};

type Errno = Result<(), Option<i32>>;

fn confined<T>(
    confine: impl FnOnce() + Send,
    work: impl FnOnce() -> io::Result<T> + Send,
) -> Errno {
    let run = || {
        confine();
        work().map(drop).map_err(|error| error.raw_os_error())
    };
    std::thread::scope(|scope| scope.spawn(run).join().unwrap())
}

fn filtered<T>(work: impl FnOnce() -> io::Result<T> + Send) -> Errno {
    let confine = || seccompiler::apply_filter(&filter::compile().unwrap()).unwrap();
    confined(confine, work)
}

fn hidden<T>(exceptions: Exceptions, work: impl FnOnce() -> io::Result<T> + Send) -> Errno {
    let confine = || {
        nix::sys::prctl::set_no_new_privs().unwrap();
        files::restrict(exceptions).unwrap();
    };
    confined(confine, work)
}

/// What a rule that came with this version of Landlock does on the running kernel.
fn refused_since(version: libc::c_long) -> Errno {
    const QUERY_VERSION: libc::c_long = 1;
    // SAFETY: with this flag the call reads no memory.
    let known = unsafe {
        libc::syscall(
            libc::SYS_landlock_create_ruleset,
            0_usize,
            0_usize,
            QUERY_VERSION,
        )
    };
    if known >= version {
        return Err(Some(libc::EACCES));
    }
    eprintln!("this kernel lacks Landlock {version}, so only the absence of harm is tested");
    Ok(())
}

#[test]
fn threads_and_udp_sockets_are_allowed() {
    let thread = || std::thread::Builder::new().spawn(|| ());
    assert_eq!(filtered(thread), Ok(()));
    assert_eq!(filtered(|| UdpSocket::bind("127.0.0.1:0")), Ok(()));
}

#[test]
fn programs_writing_signals_and_other_sockets_are_refused() {
    let netfilter = || {
        let (family, protocol) = (AddressFamily::Netlink, SockProtocol::NetlinkNetFilter);
        Ok(socket(family, SockType::Raw, SockFlag::empty(), protocol)?)
    };
    let outcomes = [
        filtered(|| Command::new("true").status()),
        filtered(|| File::options().write(true).open("/dev/null")),
        filtered(|| Ok(kill(Pid::this(), None)?)),
        filtered(netfilter),
    ];
    assert_eq!(outcomes, [Err(Some(libc::ENOSYS)); 4]);
}

#[test]
fn the_filter_alone_keeps_files_and_listening_sockets_out_of_reach() {
    let directory = tempfile::tempdir().unwrap();
    let [file, unix] = ["file", "socket"].map(|name| directory.path().join(name));
    fs::write(&file, "").unwrap();
    let _unix = UnixListener::bind(&unix).unwrap();
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let outcomes = [
        filtered(|| fs::read(&file)),
        filtered(|| fs::read_dir(&directory)),
        filtered(|| UnixStream::connect(&unix)),
        filtered(UnixDatagram::unbound),
        filtered(UnixDatagram::pair),
        filtered(|| TcpStream::connect(tcp.local_addr()?)),
    ];
    assert_eq!(outcomes, [Err(Some(libc::ENOSYS)); 6]);
}

#[test]
fn landlock_lets_only_the_control_directorys_files_be_removed() {
    let [control, other] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let [ours, theirs] = [&control, &other].map(|directory| directory.path().join("file"));
    for file in [&ours, &theirs] {
        fs::write(file, "").unwrap();
    }
    let exceptions = Exceptions {
        control: Some(control.path()),
        syslog: None,
    };
    assert_eq!(hidden(exceptions, || fs::read(&ours)), refused_since(1));
    assert_eq!(hidden(exceptions, || fs::remove_file(&ours)), Ok(()));
    let removal = hidden(exceptions, || fs::remove_file(&theirs));
    assert_eq!(removal, refused_since(1));
}

#[test]
fn landlock_lets_an_open_socket_reach_only_syslogs_directory() {
    let [syslog, other] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let paths = [&syslog, &other].map(|directory| directory.path().join("socket"));
    let _receivers = paths.each_ref().map(|it| UnixDatagram::bind(it).unwrap());
    let exceptions = Exceptions {
        control: None,
        syslog: Some(syslog.path()),
    };
    let socket = UnixDatagram::unbound().unwrap();
    let outcomes = paths.map(|path| hidden(exceptions, || socket.send_to(b"line", path)));
    assert_eq!(outcomes, [Ok(()), refused_since(9)]);
}
