//! What the verifier page calls. The page supplies the bytes, so a pack is read as a stream here too.

#![cfg(target_arch = "wasm32")]

use std::io::{self, BufReader, Read};

use sendonce_core::proof::Trust;
use sendonce_core::verify::{Demands, verify};

#[link(wasm_import_module = "page")]
unsafe extern "C" {
    /// Fills the buffer from the pack (0) or the trust file (1), and returns how many bytes it gave.
    fn read(file: u32, buffer: *mut u8, length: usize) -> usize;
    /// Takes the JSON that `sendonce verify --json` would print.
    fn answer(json: *const u8, length: usize);
}

struct File(u32);

impl Read for File {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // SAFETY: the page writes at most `length` bytes there.
        Ok(unsafe { read(self.0, buffer.as_mut_ptr(), buffer.len()) })
    }
}

#[unsafe(no_mangle)]
extern "C" fn run(has_trust: bool) {
    let trust = || Trust::parse(&BufReader::new(File(1)).bytes().flatten().take(1 << 20).collect::<Vec<_>>());
    let json = match has_trust.then(trust).transpose() {
        Ok(trust) => {
            let pack = BufReader::with_capacity(1 << 18, File(0));
            serde_json::to_string(&verify(pack, &Demands { trust, ..Demands::default() })).unwrap_or_default()
        }
        Err(error) => serde_json::json!({ "error": error }).to_string(),
    };
    // SAFETY: the page only reads those bytes.
    unsafe { answer(json.as_ptr(), json.len()) }
}
