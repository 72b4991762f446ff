//! AT-SPI's numbered roles and states, in ARIA's terms and in macOS's.

use std::collections::BTreeSet;

use sendonce_core::node::State;

const PASSWORD: u32 = 40;

/// `AtspiStateType`, a bit each.
#[derive(Clone, Copy)]
pub struct States(u64);

impl From<Vec<u32>> for States {
    fn from(words: Vec<u32>) -> Self {
        Self(words.iter().take(2).rev().fold(0, |bits, word| bits << 32 | u64::from(*word)))
    }
}

impl States {
    fn has(self, bit: u8) -> bool {
        self.0 >> bit & 1 == 1
    }

    pub fn showing(self) -> bool {
        self.has(25)
    }

    pub fn manages_descendants(self) -> bool {
        self.has(31)
    }

    pub fn of(self, role: u32) -> BTreeSet<State> {
        let (editable, enabled, sensitive, active) = (self.has(7), self.has(8), self.has(24), self.has(1));
        let (aria, ax) = names(role, self);
        let all = [
            (State::Checked, self.has(4)),
            (State::Mixed, self.has(32)),
            (State::Pressed, self.has(20)),
            (State::Selected, self.has(23)),
            (State::Expanded, self.has(10)),
            (State::Collapsed, self.has(9) && !self.has(10)),
            (State::Disabled, !enabled && !sensitive && ax != "AXApplication"),
            (State::Readonly, self.has(43) || (aria == "textbox" && !editable)),
            (State::Required, self.has(33)),
            (State::Invalid, self.has(36)),
            (State::Focused, self.has(12) || (ax == "AXWindow" && active)),
            (State::Opaque, role == PASSWORD),
        ];
        all.into_iter().filter(|(_, holds)| *holds).map(|(state, _)| state).collect()
    }
}

/// From an `AtspiRole`.
pub fn names(role: u32, states: States) -> (&'static str, &'static str) {
    let is_multi_line = states.has(17);
    match role {
        75 => ("application", "AXApplication"),
        23 | 28 | 69 => ("window", "AXWindow"),
        9 | 16 | 19 | 22 => ("dialog", "AXWindow"),
        2 => ("alertdialog", "AXWindow"),
        43 | 62 | 129 => ("button", "AXButton"),
        7 => ("checkbox", "AXCheckBox"),
        130 => ("switch", "AXCheckBox"),
        44 => ("radio", "AXRadioButton"),
        37 => ("tab", "AXRadioButton"),
        38 => ("tablist", "AXTabGroup"),
        60 => ("textbox", "AXTextArea"),
        61 | 79 if is_multi_line => ("textbox", "AXTextArea"),
        61 | 79 | PASSWORD => ("textbox", "AXTextField"),
        1 | 29 | 73 | 81 | 116 => ("text", "AXStaticText"),
        83 => ("heading", "AXHeading"),
        88 => ("link", "AXLink"),
        11 => ("combobox", "AXComboBox"),
        52 => ("spinbutton", "AXIncrementor"),
        15 | 51 => ("slider", "AXSlider"),
        42 | 103 => ("progressbar", "AXProgressIndicator"),
        34 => ("menubar", "AXMenuBar"),
        33 | 41 => ("menu", "AXMenu"),
        35 | 59 => ("menuitem", "AXMenuItem"),
        8 => ("menuitemcheckbox", "AXMenuItem"),
        45 => ("menuitemradio", "AXMenuItem"),
        31 => ("list", "AXList"),
        98 => ("listbox", "AXList"),
        32 => ("listitem", "AXRow"),
        55 => ("table", "AXTable"),
        65 | 66 => ("tree", "AXOutline"),
        91 => ("treeitem", "AXRow"),
        90 => ("row", "AXRow"),
        56 => ("cell", "AXCell"),
        10 | 57 => ("columnheader", "AXCell"),
        47 | 58 => ("rowheader", "AXCell"),
        26 | 27 => ("img", "AXImage"),
        63 => ("toolbar", "AXToolbar"),
        54 => ("status", "AXGroup"),
        101 | 102 => ("alert", "AXGroup"),
        64 => ("tooltip", "AXHelpTag"),
        48 => ("scrollbar", "AXScrollBar"),
        49 => ("generic", "AXScrollArea"),
        50 => ("separator", "AXSplitter"),
        53 => ("generic", "AXSplitGroup"),
        82 | 92..=96 => ("document", "AXWebArea"),
        39 | 99 => ("group", "AXGroup"),
        _ => ("generic", "AXGroup"),
    }
}
