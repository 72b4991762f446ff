//! The Merkle tree, beside RFC 6962's recursive definition.

use sendonce_core::id::RecordId;
use sendonce_core::proof::{Range, Subtree};
use sha2::{Digest, Sha256};

fn by_definition(leaves: &[RecordId]) -> [u8; 32] {
    if let [leaf] = leaves {
        return Sha256::digest([&[0], &leaf.0[..]].concat()).into();
    }
    let (left, right) = leaves.split_at(leaves.len().next_power_of_two() / 2);
    Sha256::digest([&[1], &by_definition(left)[..], &by_definition(right)].concat()).into()
}

#[test]
fn the_root_is_rfc_6962s_whichever_run_of_records_is_left_out() {
    let ids: Vec<_> = (0..34).map(|number| RecordId([number; 32])).collect();
    for size in 1..=ids.len() {
        let root = by_definition(&ids[..size]);
        for (from, to) in (0..=size).flat_map(|to| (0..=to).map(move |from| (from, to))) {
            let (mut tree, mut gap) = (Range::default(), Range::starting_at(from as u64));
            ids[..from].iter().for_each(|id| tree.push_record(*id));
            ids[from..to].iter().for_each(|id| gap.push_record(*id));
            gap.subtrees().iter().for_each(|subtree| assert!(tree.push(*subtree)));
            ids[to..size].iter().for_each(|id| tree.push_record(*id));
            assert_eq!((tree.end(), tree.root().unwrap().0), (size as u64, root), "{from}..{to} of {size}");
        }
    }
}

#[test]
fn a_subtree_fits_only_where_one_of_its_height_can_start() {
    let leaf = Subtree::leaf(RecordId([0; 32]));
    for (start, height, fits) in [(4, 2, true), (4, 3, false), (1, 1, false), (0, 64, false), (1 << 63, 63, false)] {
        assert_eq!(Range::starting_at(start).push(Subtree { height, ..leaf }), fits, "{height} at {start}");
    }
}
