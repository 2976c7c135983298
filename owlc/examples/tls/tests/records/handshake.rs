//! A handshake between two rustls endpoints in memory, which gives up its traffic secrets.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName, UnixTime};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    ClientConfig, ClientConnection, Connection, DigitallySignedStruct, Error, KeyLog, ServerConfig,
    ServerConnection, SignatureScheme, SupportedCipherSuite,
};

#[derive(Debug, Default)]
struct Secrets(Mutex<HashMap<String, [u8; 32]>>);

impl KeyLog for Secrets {
    fn log(&self, label: &str, _: &[u8], secret: &[u8]) {
        let mut secrets = self.0.lock().unwrap();
        secrets.insert(label.to_owned(), secret.try_into().unwrap());
    }
}

/// Who the server is does not matter to the record layer.
#[derive(Debug)]
struct AnyServer;

impl ServerCertVerifier for AnyServer {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        unreachable!("only TLS 1.3 is offered")
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SignatureScheme::ED25519]
    }
}

/// A rustls endpoint after its handshake, and the secrets with which to take over from its peer.
pub struct Endpoint {
    pub connection: Connection,
    pub sends_under: [u8; 32],
    pub receives_under: [u8; 32],
}

/// Everything that the endpoint has to send.
pub fn drain(connection: &mut Connection) -> Vec<u8> {
    let mut bytes = Vec::new();
    while connection.wants_write() {
        connection.write_tls(&mut bytes).unwrap();
    }
    bytes
}

pub fn feed(connection: &mut Connection, mut bytes: &[u8]) {
    while !bytes.is_empty() {
        connection.read_tls(&mut bytes).unwrap();
        connection.process_new_packets().unwrap();
    }
}

/// The client and the server.
#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, and none is needed"
)]
pub fn handshake(suite: SupportedCipherSuite) -> [Endpoint; 2] {
    let provider = Arc::new(CryptoProvider {
        cipher_suites: vec![suite],
        ..ring::default_provider()
    });
    let secrets = Arc::new(Secrets::default());
    let mut client = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .unwrap()
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(AnyServer))
        .with_no_client_auth();
    client.key_log = secrets.clone();

    // An Ed25519 key in PKCS #8, as RFC 8410 lays it out.
    let key = [
        &hex_literal::hex!("302e020100300506032b657004220420")[..],
        &[7; 32],
    ]
    .concat();
    let key = ring::sign::any_eddsa_type(&PrivatePkcs8KeyDer::from(key)).unwrap();
    let identity = CertifiedKey::new(vec![CertificateDer::from(vec![0])], key);
    let mut server = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(identity)));
    // So that both directions start at sequence number zero.
    server.send_tls13_tickets = 0;

    let name = ServerName::try_from("server.test").unwrap();
    let mut client = Connection::from(ClientConnection::new(Arc::new(client), name).unwrap());
    let mut server = Connection::from(ServerConnection::new(Arc::new(server)).unwrap());
    while server.is_handshaking() {
        feed(&mut server, &drain(&mut client));
        feed(&mut client, &drain(&mut server));
    }
    let secret = |side| secrets.0.lock().unwrap()[&format!("{side}_TRAFFIC_SECRET_0")];
    [(client, "CLIENT", "SERVER"), (server, "SERVER", "CLIENT")].map(|(connection, own, peer)| {
        Endpoint {
            connection,
            sends_under: secret(own),
            receives_under: secret(peer),
        }
    })
}
