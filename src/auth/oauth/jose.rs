//! Signed JWTs and the public keys that verify them (RFC 7515, 7517, 7518 and 8037).
//!
//! Only public-key algorithms can be expressed here, and a key is never taken from a token. The
//! cryptography is `ring`'s, which TLS needs anyway and which has no provider to choose.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ring::signature::{self as algorithms, RsaParameters, RsaPublicKeyComponents};
use ring::signature::{UnparsedPublicKey, VerificationAlgorithm};
use serde_json::Value;

use super::excerpt::excerpt;
use crate::wire::json::Document;

/// The deepest nesting in a token's header or claims.
const NESTING: usize = 128;

enum Algorithm {
    Rsa(&'static RsaParameters),
    Curve(&'static str, &'static dyn VerificationAlgorithm),
}

impl Algorithm {
    fn named(name: &str) -> Option<Self> {
        Some(match name {
            "RS256" => Self::Rsa(&algorithms::RSA_PKCS1_2048_8192_SHA256),
            "RS384" => Self::Rsa(&algorithms::RSA_PKCS1_2048_8192_SHA384),
            "RS512" => Self::Rsa(&algorithms::RSA_PKCS1_2048_8192_SHA512),
            "PS256" => Self::Rsa(&algorithms::RSA_PSS_2048_8192_SHA256),
            "PS384" => Self::Rsa(&algorithms::RSA_PSS_2048_8192_SHA384),
            "PS512" => Self::Rsa(&algorithms::RSA_PSS_2048_8192_SHA512),
            "ES256" => Self::Curve("P-256", &algorithms::ECDSA_P256_SHA256_FIXED),
            "ES384" => Self::Curve("P-384", &algorithms::ECDSA_P384_SHA384_FIXED),
            "EdDSA" | "Ed25519" => Self::Curve("Ed25519", &algorithms::ED25519),
            _ => return None,
        })
    }
}

/// A token whose signature has yet to be checked.
pub(super) struct Jwt<'a> {
    header: Value,
    pub(super) claims: Value,
    algorithm: Algorithm,
    signed: &'a str,
    signature: Vec<u8>,
}

impl<'a> Jwt<'a> {
    /// `None` if the token is opaque. The error says why a JWT cannot be accepted.
    pub(super) fn parse(token: &'a str) -> Option<Result<Self, String>> {
        let (signed, signature) = token.rsplit_once('.')?;
        let (header, claims) = signed.split_once('.').filter(|(_, rest)| !rest.contains('.'))?;
        let header = object(header)?;
        let checked = algorithm(&header).and_then(|algorithm| {
            let claims = object(claims).ok_or("the token's payload is not a JSON object")?;
            let signature = BASE64_URL_SAFE_NO_PAD.decode(signature);
            let signature = signature.map_err(|_| "the token's signature is not base64url")?;
            Ok(Self { header, claims, algorithm, signed, signature })
        });
        Some(checked)
    }

    pub(super) fn key_id(&self) -> Option<&str> {
        self.header["kid"].as_str()
    }

    pub(super) fn is_signed_by(&self, key: &Key) -> bool {
        let (signed, signature) = (self.signed.as_bytes(), &self.signature);
        // Only an RSA key fits several algorithms, so only there does its own `alg` matter.
        let is_meant = key.algorithm.as_ref().is_none_or(|name| self.header["alg"] == **name);
        match (&self.algorithm, &key.material) {
            (Algorithm::Rsa(parameters), Material::Rsa { n, e }) if is_meant => {
                RsaPublicKeyComponents { n, e }.verify(parameters, signed, signature).is_ok()
            }
            (Algorithm::Curve(name, algorithm), Material::Point { curve, point })
                if name == curve =>
            {
                UnparsedPublicKey::new(*algorithm, point).verify(signed, signature).is_ok()
            }
            _ => false,
        }
    }
}

fn object(part: &str) -> Option<Value> {
    let json = BASE64_URL_SAFE_NO_PAD.decode(part).ok()?;
    // Anyone can send this, and serde_json's own limit on nesting can be got round.
    let json = Document::parse(json.into(), NESTING).ok()?;
    // RFC 7519 lets the last of two equal keys count.
    let is_sound = json.flaw().is_none_or(|flaw| flaw.code == "duplicateKey");
    is_sound.then(|| json.root().to_value()).filter(Value::is_object)
}

fn algorithm(header: &Value) -> Result<Algorithm, String> {
    if header.get("crit").is_some() {
        return Err("the token's header has critical extensions".into());
    }
    let kind = header["typ"].as_str().unwrap_or_default().to_ascii_lowercase();
    if kind.ends_with("+jwt") && kind.trim_start_matches("application/") != "at+jwt" {
        return Err(format!("a token of type {} is not an access token", excerpt(kind)));
    }
    header["alg"].as_str().and_then(Algorithm::named).ok_or_else(|| {
        let accepted = "RS256-512, PS256-512, ES256, ES384 or EdDSA";
        format!("the token's algorithm is {}, not {accepted}", excerpt(&header["alg"]))
    })
}

#[derive(Clone, PartialEq)]
pub(super) struct Key {
    pub(super) id: Option<String>,
    algorithm: Option<String>,
    material: Material,
}

#[derive(Clone, PartialEq)]
enum Material {
    Rsa { n: Vec<u8>, e: Vec<u8> },
    Point { curve: &'static str, point: Vec<u8> },
}

impl Key {
    pub(super) const MALFORMED: &str = "a parameter is missing or is not base64url";

    /// The error says why this JWK cannot be used.
    pub(super) fn parse(jwk: &Value) -> Result<Self, &'static str> {
        let text = |name: &str| jwk[name].as_str();
        // Some issuers pad their numbers, with `=` or with a leading zero byte.
        let bytes = |name| {
            let bytes =
                text(name).map(|text| BASE64_URL_SAFE_NO_PAD.decode(text.trim_end_matches('=')));
            bytes.and_then(Result::ok).ok_or(Self::MALFORMED)
        };
        let number = |name| {
            bytes(name)
                .map(|bytes| bytes.into_iter().skip_while(|&byte| byte == 0).collect::<Vec<_>>())
        };
        let coordinate = |name, width: usize| -> Result<_, &'static str> {
            let number = number(name)?;
            let padding = width.checked_sub(number.len()).ok_or("a coordinate is too long")?;
            Ok([vec![0; padding], number].concat())
        };
        let point = |curve, width| -> Result<_, &'static str> {
            let point = [vec![4], coordinate("x", width)?, coordinate("y", width)?].concat();
            Ok(Material::Point { curve, point })
        };
        let verifies = |uses: &Vec<Value>| uses.iter().any(|operation| operation == "verify");
        if text("use").is_some_and(|usage| usage != "sig")
            || !jwk["key_ops"].as_array().is_none_or(verifies)
        {
            return Err("it is not for signatures");
        }
        if text("alg").is_some_and(|name| Algorithm::named(name).is_none()) {
            return Err("its algorithm is not supported");
        }
        if jwk.get("d").is_some() {
            return Err("its private half is published");
        }
        let material = match (text("kty"), text("crv")) {
            (Some("RSA"), _) if number("n")?.len() < 256 => return Err("it has under 2048 bits"),
            (Some("RSA"), _) => Material::Rsa { n: number("n")?, e: number("e")? },
            (Some("EC"), Some("P-256")) => point("P-256", 32)?,
            (Some("EC"), Some("P-384")) => point("P-384", 48)?,
            (Some("OKP"), Some("Ed25519")) => {
                Material::Point { curve: "Ed25519", point: bytes("x")? }
            }
            (None, _) => return Err(Self::MALFORMED),
            _ => return Err("it is not an RSA, P-256, P-384 or Ed25519 key"),
        };
        Ok(Self {
            id: text("kid").map(Into::into),
            algorithm: text("alg").map(Into::into),
            material,
        })
    }
}
