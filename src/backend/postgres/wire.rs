//! A socket that carries PostgreSQL's messages.

use std::io::{self, BufReader, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use bytes::BytesMut;
use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend;
use socket2::{Domain, SockAddr, Socket, TcpKeepalive, Type};

use super::fault::{Attempt, Fault};
use super::settings::{Server, Settings, SslMode};
use super::tls;
use crate::backend::fork::CloseInChild;

const HEADER_LEN: usize = 5;
/// The server sends nothing longer.
const LONGEST_MESSAGE: usize = 1 << 30;
/// A buffer that has grown past this is given back, so that idle connections stay small.
const BUFFER: usize = 128 << 10;

enum Stream {
    Plain(TcpStream),
    Encrypted(Box<tls::Encrypted>),
}

impl Read for Stream {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Plain(stream) => stream.read(out),
            Self::Encrypted(stream) => stream.read(out),
        }
    }
}

pub(super) struct Wire {
    _close_in_child: CloseInChild,
    stream: BufReader<Stream>,
    incoming: BytesMut,
    /// Messages that the next `send` delivers.
    pub(super) outgoing: BytesMut,
}

fn dial(settings: &Settings, server: &Server) -> io::Result<(CloseInChild, TcpStream)> {
    let addresses: Vec<_> = if server.is_local_socket() {
        vec![SockAddr::unix(format!("{}/.s.PGSQL.{}", server.host, server.port))?]
    } else {
        (server.host.as_str(), server.port).to_socket_addrs()?.map(SockAddr::from).collect()
    };
    let mut outcome = Err(io::Error::other("the host has no address"));
    for address in addresses {
        outcome =
            CloseInChild::open(|| Socket::new(address.domain(), Type::STREAM, None)).and_then(|opened| {
                let socket = &opened.1;
                socket.connect_timeout(&address, settings.connect_timeout)?;
                if address.domain() != Domain::UNIX {
                    socket.set_tcp_nodelay(true)?;
                    // Keeps firewalls from silently forgetting an idle connection.
                    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(Duration::from_secs(60)))?;
                }
                // `TcpStream` serves any stream socket, and unlike `Socket` never raises SIGPIPE.
                Ok((opened.0, opened.1.into()))
            });
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}

fn set_timeout(socket: &TcpStream, timeout: Option<Duration>) -> io::Result<()> {
    socket.set_read_timeout(timeout)?;
    socket.set_write_timeout(timeout)
}

impl Wire {
    /// With `encrypt`, asks for TLS, and goes on without it only if the server has none and the mode allows.
    pub(super) fn open(settings: &Settings, server: &Server, encrypt: bool) -> Attempt<Self> {
        let mut opened = dial(settings, server)?;
        let socket = &mut opened.1;
        set_timeout(socket, Some(settings.connect_timeout))?;
        let mut session = None;
        if encrypt {
            let mut request = BytesMut::new();
            frontend::ssl_request(&mut request);
            socket.write_all(&request)?;
            // Unbuffered, so that nothing sent in the clear can pass for part of the session.
            let mut answer = [0];
            socket.read_exact(&mut answer)?;
            match &answer {
                b"S" => session = Some(tls::handshake(settings, &server.host, socket)?),
                b"N" if settings.ssl_mode < SslMode::Require => {}
                b"N" => return Err(Fault::Unusable("the server has no TLS, which sslmode requires".into())),
                _ => return Err(Fault::unexpected()),
            }
        }
        let (close_in_child, socket) = opened;
        let stream = match session {
            Some(session) => Stream::Encrypted(Box::new(tls::Encrypted::new(session, socket))),
            None => Stream::Plain(socket),
        };
        Ok(Self {
            _close_in_child: close_in_child,
            stream: BufReader::with_capacity(BUFFER, stream),
            incoming: BytesMut::new(),
            outgoing: BytesMut::new(),
        })
    }

    pub(super) fn tls(&self) -> Option<&rustls::ClientConnection> {
        match self.stream.get_ref() {
            Stream::Plain(_) => None,
            Stream::Encrypted(stream) => Some(&stream.conn),
        }
    }

    pub(super) fn set_timeout(&self, timeout: Option<Duration>) -> io::Result<()> {
        match self.stream.get_ref() {
            Stream::Plain(socket) => set_timeout(socket, timeout),
            Stream::Encrypted(stream) => set_timeout(&stream.sock, timeout),
        }
    }

    pub(super) fn send(&mut self) -> io::Result<()> {
        let stream: &mut dyn Write = match self.stream.get_mut() {
            Stream::Plain(stream) => stream,
            Stream::Encrypted(stream) => stream,
        };
        let sent = stream.write_all(&self.outgoing).and_then(|()| stream.flush());
        self.outgoing.clear();
        if self.outgoing.capacity() > BUFFER {
            self.outgoing = BytesMut::new();
        }
        sent
    }

    pub(super) fn receive(&mut self) -> Attempt<Message> {
        let mut header = [0; HEADER_LEN];
        self.stream.read_exact(&mut header)?;
        let [_, len @ ..] = header;
        let len = (u32::from_be_bytes(len) as usize).saturating_add(1);
        if !(HEADER_LEN..=LONGEST_MESSAGE).contains(&len) {
            return Err(Fault::unexpected());
        }
        self.incoming.resize(len, 0);
        self.incoming[..HEADER_LEN].copy_from_slice(&header);
        self.stream.read_exact(&mut self.incoming[HEADER_LEN..])?;
        let message = Message::parse(&mut self.incoming).ok().flatten().ok_or_else(Fault::unexpected);
        if len > BUFFER {
            self.incoming = BytesMut::new();
        }
        message
    }
}
