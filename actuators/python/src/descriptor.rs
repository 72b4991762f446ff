//! Passes a file descriptor over a Unix socket. Nothing here allocates, so it may run between `fork` and `exec`.

use std::io;
use std::os::fd::RawFd;

const SIZE: u32 = size_of::<RawFd>() as u32;

/// Sends one byte, and the descriptor with it.
pub fn send(socket: RawFd, descriptor: RawFd) -> io::Result<()> {
    // SAFETY: the message has room for one header and one descriptor.
    with_message(|message| unsafe {
        let header = libc::CMSG_FIRSTHDR(message);
        ((*header).cmsg_level, (*header).cmsg_type) = (libc::SOL_SOCKET, libc::SCM_RIGHTS);
        (*header).cmsg_len = libc::CMSG_LEN(SIZE) as _;
        libc::CMSG_DATA(header).cast::<RawFd>().write_unaligned(descriptor);
        if libc::sendmsg(socket, message, 0) == 1 { Ok(()) } else { Err(io::Error::last_os_error()) }
    })
}

#[cfg(target_os = "linux")]
pub fn receive(socket: RawFd) -> io::Result<std::os::fd::OwnedFd> {
    // SAFETY: the kernel fills in at most one header, and the descriptor in it is new to this process.
    with_message(|message| unsafe {
        if libc::recvmsg(socket, message, libc::MSG_CMSG_CLOEXEC | libc::MSG_DONTWAIT) != 1 {
            return Err(io::Error::last_os_error());
        }
        let header = libc::CMSG_FIRSTHDR(message).as_ref().ok_or(io::ErrorKind::InvalidData)?;
        Ok(std::os::fd::FromRawFd::from_raw_fd(libc::CMSG_DATA(header).cast::<RawFd>().read_unaligned()))
    })
}

fn with_message<T>(work: impl FnOnce(&mut libc::msghdr) -> T) -> T {
    let (mut byte, mut control) = (0u8, [0u64; 4]);
    let mut data = libc::iovec { iov_base: (&raw mut byte).cast(), iov_len: 1 };
    // SAFETY: all zeroes are an empty message, and `CMSG_SPACE` is arithmetic.
    let (mut message, space) = unsafe { (std::mem::zeroed::<libc::msghdr>(), libc::CMSG_SPACE(SIZE)) };
    (message.msg_iov, message.msg_iovlen) = (&raw mut data, 1);
    (message.msg_control, message.msg_controllen) = (control.as_mut_ptr().cast(), space as _);
    work(&mut message)
}
