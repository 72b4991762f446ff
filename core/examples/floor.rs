//! What no verifier can do without: a pack's hashes and signature checks, on every core, and nothing else.
//!
//! `floor PACK` prints the seconds that they take. The pack is read and taken apart with the clock stopped.
//! `floor PACK TRUST` times the verifier itself instead, for profiling without the command around it.

use std::error::Error;
use std::fs::File;
use std::hint::black_box;
use std::io::BufReader;
use std::time::Instant;

use ed25519_dalek::Verifier;
use sendonce_core::cbor;
use sendonce_core::pack::{Item, Reader};
use sendonce_core::proof::{Range, Trust};
use sendonce_core::record::{Event, Payload, Record, record_id};
use sendonce_core::signature::{Namespace, Proof};
use sendonce_core::verify::{Demands, Verdict, verify};
use ssh_key::SshSig;

type Result<T> = std::result::Result<T, Box<dyn Error>>;
/// A grant's signature, and the bytes that it signs.
type Grant = Box<(SshSig, Vec<u8>)>;

/// How much of the pack is in memory at once.
const PART: usize = 32 << 20;

struct Work {
    record: Vec<u8>,
    payloads: Vec<Payload>,
    grant: Option<Grant>,
}

fn main() -> Result<()> {
    let open = |path| File::open(path).map(|file| BufReader::with_capacity(1 << 18, file));
    let seconds = match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [pack] => floor(Reader::new(open(pack.clone())?)?)?,
        [pack, trust] => {
            let demands = Demands { trust: Some(Trust::parse(&std::fs::read(trust)?)?), ..Demands::default() };
            let start = Instant::now();
            assert_eq!(verify(open(pack.clone())?, &demands).verdict, Verdict::Verified);
            start.elapsed().as_secs_f64()
        }
        _ => return Err("usage: floor PACK [TRUST]".into()),
    };
    println!("{seconds}");
    Ok(())
}

fn floor(mut pack: Reader<BufReader<File>>) -> Result<f64> {
    let cores = std::thread::available_parallelism()?.get();
    let (mut seconds, mut bytes, mut work, mut is_over) = (0.0, Vec::new(), Vec::new(), false);
    while !is_over {
        let item = pack.item()?;
        match cbor::decode(&item)? {
            Item::Record { bytes, payloads } => work.push(Work { grant: grant(&bytes)?, record: bytes, payloads }),
            other => is_over = matches!(other, Item::Checkpoint(_)),
        }
        bytes.extend(item);
        if is_over || bytes.len() >= PART {
            let start = Instant::now();
            std::thread::scope(|scope| {
                for work in work.chunks(work.len().div_ceil(cores).max(1)) {
                    scope.spawn(|| check(work));
                }
                // The host's signature is of a hash of every byte.
                for bytes in bytes.chunks(bytes.len().div_ceil(cores)) {
                    scope.spawn(|| black_box(blake3::hash(bytes)));
                }
            });
            seconds += start.elapsed().as_secs_f64();
            bytes.clear();
            work.clear();
        }
    }
    Ok(seconds)
}

fn grant(record: &[u8]) -> Result<Option<Grant>> {
    let Event::Granted { signed, batch: None, .. } = cbor::decode::<Record>(record)?.event else { return Ok(None) };
    let Proof::Ssh(armoured) = signed.proof else { return Err("only SSH signatures are measured".into()) };
    let signature = SshSig::from_pem(armoured).map_err(|why| why.to_string())?;
    let data = SshSig::signed_data_for_prehash(Namespace::Grant.as_str(), signature.hash_alg(), &signed.hash);
    Ok(Some((signature, data.map_err(|why| why.to_string())?).into()))
}

/// Each record's and payload's id, the tree, and each grant's text and signature.
fn check(work: &[Work]) {
    let mut tree = Range::default();
    for Work { record, payloads, grant } in work {
        tree.push_record(record_id(record));
        payloads.iter().for_each(|payload| _ = black_box(payload.id()));
        if let Some((signature, data)) = grant.as_deref() {
            black_box(payloads.first().map(|text| signature.hash_alg().digest(text.content())));
            assert!(signature.public_key().verify(data, signature.signature()).is_ok());
        }
    }
    black_box(tree.root());
}
