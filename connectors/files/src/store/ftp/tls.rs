//! Whom an FTPS client trusts.

use std::io;
use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    SupportedProtocolVersion,
};

use crate::store::net::{refusal, tls_provider};

#[derive(Debug)]
pub struct Trust {
    usual: Arc<WebPkiServerVerifier>,
    roots: Vec<CertificateDer<'static>>,
}

impl Trust {
    /// The certificates of `file`, or else the system's.
    pub fn load(file: Option<&Path>) -> io::Result<Arc<Self>> {
        let fix = "name a PEM file with the server's CA in the URL, as `?ca_file=ca.pem`";
        let roots = match file {
            Some(file) => CertificateDer::pem_file_iter(file)
                .and_then(Iterator::collect)
                .map_err(|error| refusal(format!("`{}`: {error}", file.display()), fix))?,
            None => rustls_native_certs::load_native_certs().certs,
        };
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(roots.iter().cloned());
        let usual = WebPkiServerVerifier::builder_with_provider(store.into(), tls_provider().into()).build();
        Ok(Arc::new(Self { usual: usual.map_err(|_| refusal("no CA certificate was found", fix))?, roots }))
    }

    /// Each login needs its own, since servers let a data connection resume only its own login's TLS session.
    pub fn config(self: Arc<Self>, version: &'static SupportedProtocolVersion) -> io::Result<Arc<ClientConfig>> {
        let builder = ClientConfig::builder_with_provider(tls_provider().into()).with_protocol_versions(&[version]);
        let builder = builder.map_err(io::Error::other)?.dangerous().with_custom_certificate_verifier(self);
        Ok(Arc::new(builder.with_no_client_auth()))
    }
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.usual.verify_server_cert(shown, chain, name, ocsp, now) {
            // OpenSSL marks a self-signed certificate as a CA, and a CA is refused as a server's own.
            Err(Error::InvalidCertificate(CertificateError::Other(_)))
                if self.roots.iter().any(|root| root == shown) =>
            {
                verify_server_name(&shown.try_into()?, name).map(|()| ServerCertVerified::assertion())
            }
            outcome => outcome,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls12_signature(message, shown, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls13_signature(message, shown, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}
