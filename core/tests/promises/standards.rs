//! What PROTOCOL.sshsig and C2SP's signed-note ask of a verifier.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sendonce_core::proof::{Range, checkpoint, checkpoint_holds};
use sendonce_core::signature::{Namespace, Proof, Signed};
use ssh_key::{LineEnding, SshSig};

use crate::book::Book;
use crate::code;
use crate::people::Person;

#[test]
fn an_ssh_signature_must_name_the_namespace_that_it_was_made_for() {
    let policy = Book::new(1).shared.policy;
    let made = SshSig::from_pem(Person::named("ana").armoured(Namespace::Grant, "text")).unwrap();
    let labelled = |namespace| {
        let signature = SshSig::new(made.public_key().clone(), namespace, made.hash_alg(), made.signature().clone());
        let proof = Proof::Ssh(signature.unwrap().to_pem(LineEnding::LF).unwrap());
        code(Signed::new(b"text", proof, &policy).unwrap().verify(Namespace::Grant, &policy))
    };
    assert_eq!(["sendonce-grant", "git"].map(labelled), ["ok", "signature_invalid"]);
}

#[test]
fn a_checkpoint_may_have_the_signatures_of_unknown_keys_beside_the_hosts() {
    let (book, mut tree) = (Book::new(1), Range::default());
    tree.push_record(book.last().id);
    let [note, forged] = [&book.key, &Book::new(2).key].map(|key| checkpoint(&book.shared, &tree, key));
    let [(body, host), (_, forged)] = [&note, &forged].map(|note| note.split_once("\n\n").unwrap());
    let witness = format!("\u{2014} witness.example {}\n", STANDARD.encode([7; 76])).repeat(15);
    let holds = |lines: &[&str]| checkpoint_holds(&book.shared, &tree, &format!("{body}\n\n{}", lines.concat()));
    assert!(holds(&[host]) && holds(&[&witness, host]) && holds(&[host, &witness]));
    assert!(!holds(&[]) && !holds(&[&witness]) && !holds(&[host, forged]) && !holds(&[host, "other text\n"]));
}
