//! One-time codes as authenticator apps make them: RFC 6238 with SHA-1, six digits and 30 seconds.

use hmac::{Hmac, KeyInit, Mac};

use crate::id::Time;

pub const PERIOD_MS: u64 = 30_000;

/// `None` if the secret is not base32. Spaces, dashes, padding and case are as sites print them.
pub fn code(secret: &str, at: Time) -> Option<String> {
    let letters = secret.replace([' ', '-', '=', '\n', '\r'], "").to_ascii_uppercase();
    let mut base32 = data_encoding::BASE32_NOPAD.specification();
    base32.check_trailing_bits = false;
    let key = base32.encoding().ok()?.decode(letters.as_bytes()).ok().filter(|key| !key.is_empty())?;
    let hash = Hmac::<sha1::Sha1>::new_from_slice(&key)
        .ok()?
        .chain_update((at.0 / PERIOD_MS).to_be_bytes())
        .finalize()
        .into_bytes();
    let number = u32::from_be_bytes(*hash[usize::from(hash[19] & 0xf)..].first_chunk()?) & 0x7fff_ffff;
    Some(format!("{:06}", number % 1_000_000))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_are_those_of_rfc_6238() {
        for (seconds, expected) in [(59, "287082"), (1_111_111_109, "081804"), (20_000_000_000, "353130")] {
            assert_eq!(code("gezd gnbv gy3t qojq GEZDGNBVGY3TQOJQ", Time(seconds * 1000)).unwrap(), expected);
        }
        assert_eq!(code("not base32!", Time(0)), None);
    }
}
