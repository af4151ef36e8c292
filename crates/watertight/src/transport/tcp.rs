//! One TCP connection to one address, with the client's socket options.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use socket2::{Domain, SockRef, TcpKeepalive, Type};
use tokio::net::{TcpSocket, TcpStream};

use super::ConnectorOptions;
use super::shortage::Shortage;
use crate::error::{Error, ErrorKind, Result};

pub(super) struct TcpOptions {
    local_address: Option<IpAddr>,
    interface: Option<String>,
    nodelay: bool,
    keepalive: Option<TcpKeepalive>,
    #[cfg_attr(
        not(any(target_os = "android", target_os = "fuchsia", target_os = "linux")),
        expect(dead_code)
    )]
    user_timeout: Option<Duration>,
}

impl TcpOptions {
    pub(super) fn new(options: &ConnectorOptions) -> Self {
        // Linux takes a signed number of milliseconds, in which zero is no limit.
        let (least, most) = (
            Duration::from_millis(1),
            Duration::from_millis(i32::MAX as u64),
        );
        let user_timeout = options.tcp_user_timeout.filter(|limit| !limit.is_zero());
        Self {
            local_address: options.local_address,
            interface: options.interface.clone(),
            nodelay: options.tcp_nodelay,
            keepalive: keepalive(options),
            user_timeout: user_timeout.map(|limit| limit.clamp(least, most)),
        }
    }

    /// Those of `addresses` that `local_address` can reach, of which there must be one.
    pub(super) fn reachable(&self, mut addresses: Vec<SocketAddr>) -> Result<Vec<SocketAddr>> {
        if let Some(local) = self.local_address {
            addresses.retain(|address| address.is_ipv4() == local.is_ipv4());
        }
        if addresses.is_empty() {
            return Err(Error::new(
                ErrorKind::Connect,
                "the host has no address of the same IP version as local_address",
            ));
        }
        Ok(addresses)
    }

    /// Holds one descriptor at a time, and none once it has failed.
    pub(super) async fn connect(&self, address: SocketAddr) -> Result<TcpStream> {
        let failed = |cause| self.failed(address, cause);
        let socket = self.open(address).map_err(failed)?;
        let stream = socket.connect(address).await.map_err(|cause| {
            if cause.kind() == io::ErrorKind::AddrNotAvailable && has_source_for(address) {
                return Shortage::Ports.error(cause);
            }
            failed(cause)
        })?;
        // After connecting, since Linux would apply it to the SYNs and cut `connect_timeout` short.
        // Some sandboxes lack the option, and a connection works without it.
        #[cfg(any(target_os = "android", target_os = "fuchsia", target_os = "linux"))]
        if self.user_timeout.is_some() {
            let _ = SockRef::from(&stream).set_tcp_user_timeout(self.user_timeout);
        }
        Ok(stream)
    }

    fn open(&self, address: SocketAddr) -> io::Result<TcpSocket> {
        let socket = match address {
            SocketAddr::V4(_) => TcpSocket::new_v4()?,
            SocketAddr::V6(_) => TcpSocket::new_v6()?,
        };
        // Before connecting, since the kernel may finish the handshake of a dial that is dropped.
        SockRef::from(&socket).set_linger(Some(Duration::ZERO))?;
        socket.set_nodelay(self.nodelay)?;
        if let Some(keepalive) = &self.keepalive {
            SockRef::from(&socket).set_tcp_keepalive(keepalive)?;
        }
        #[cfg(any(target_os = "android", target_os = "fuchsia", target_os = "linux"))]
        if let Some(name) = &self.interface {
            socket.bind_device(Some(name.as_bytes()))?;
        }
        if let Some(local) = self.local_address {
            socket.bind(SocketAddr::new(local, 0))?;
        }
        Ok(socket)
    }

    fn failed(&self, address: SocketAddr, cause: io::Error) -> Error {
        // We never choose a local port, so an address in use means that none was free.
        let no_port = (cause.kind() == io::ErrorKind::AddrInUse).then_some(Shortage::Ports);
        if let Some(shortage) = no_port.or_else(|| Shortage::behind(&cause)) {
            return shortage.error(cause);
        }
        let from = self
            .local_address
            .map(|local| format!(" from local_address {local}"));
        let through = (self.interface.as_ref()).map(|name| format!(" through interface {name:?}"));
        let message = format!(
            "cannot connect to {address}{}{}: {cause}",
            from.unwrap_or_default(),
            through.unwrap_or_default()
        );
        Error::new(ErrorKind::Connect, message).caused_by(cause)
    }
}

/// Refuses an interface that sockets would not be bound to. Linux takes an empty name for any
/// interface, and cuts a name short at a NUL or at 15 bytes.
pub(super) fn check_interface(name: Option<&str>) -> Result<()> {
    let can_bind = cfg!(any(
        target_os = "android",
        target_os = "fuchsia",
        target_os = "linux"
    ));
    let message = match name {
        Some(_) if !can_bind => "`interface` works only on Linux, Android and Fuchsia".to_owned(),
        Some(name) if !(1..=15).contains(&name.len()) || name.contains('\0') => {
            format!("{name:?} is not the name of an interface, which has 1 to 15 bytes")
        }
        _ => return Ok(()),
    };
    Err(Error::new(ErrorKind::Builder, message))
}

/// Whether this machine has an address from which to reach `address`. EADDRNOTAVAIL means either
/// that it has none, as where IPv6 is turned off, or that no port is free. Connecting a UDP socket
/// tells them apart, and sends nothing.
fn has_source_for(address: SocketAddr) -> bool {
    socket2::Socket::new(Domain::for_address(address), Type::DGRAM, None)
        .and_then(|socket| socket.connect(&address.into()))
        .is_ok()
}

/// The keepalive settings, brought into the range that Linux accepts so that no dial fails on them.
fn keepalive(options: &ConnectorOptions) -> Option<TcpKeepalive> {
    let accepted = |time: Duration| time.clamp(Duration::from_secs(1), Duration::from_secs(32_767));
    let mut keepalive = TcpKeepalive::new().with_time(accepted(options.tcp_keepalive?));
    if let Some(interval) = options.tcp_keepalive_interval {
        keepalive = keepalive.with_interval(accepted(interval));
    }
    if let Some(retries) = options.tcp_keepalive_retries {
        keepalive = keepalive.with_retries(retries.clamp(1, 127));
    }
    Some(keepalive)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use testkit::{Reply, Server};

    use super::*;

    #[tokio::test]
    async fn the_kernel_is_given_a_user_timeout_that_it_accepts() {
        let server = Server::always(Reply::ok(""));
        let ms = |count| Some(Duration::from_millis(count));
        for (given, set) in [
            (ConnectorOptions::default().tcp_user_timeout, ms(30_000)),
            (None, None),
            (ms(0), None),
            (Some(Duration::from_nanos(1)), ms(1)),
            (Some(Duration::MAX), ms(i32::MAX as u64)),
        ] {
            let options = TcpOptions::new(&ConnectorOptions {
                tcp_user_timeout: given,
                ..ConnectorOptions::default()
            });
            let stream = options.connect(server.addr()).await.unwrap();
            assert_eq!(SockRef::from(&stream).tcp_user_timeout().unwrap(), set);
        }
    }
}
