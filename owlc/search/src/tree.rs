//! The part of Owl that the search speaks, as one uniform tree.
//!
//! Each form has a template, from which printing, parsing, mutation and shrinking all follow.
//! In a template `$X` is a part of the sort `X`, and `$*X` a list of them. A node's parts always
//! match the holes of its template.

use std::ops::Index;
use std::rc::Rc;

macro_rules! forms {
    ($($sort:literal { $($form:ident $template:literal)* })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Form { Word, List, $($($form,)*)* }

        /// Each form with its sort and template, in the order of [`Form`].
        pub const FORMS: &[(Form, char, &str)] = &[
            (Form::Word, 'w', ""),
            (Form::List, '*', ""),
            $($((Form::$form, $sort, $template),)*)*
        ];
    };
}

// The leaves are `$w`, an identifier, `$n`, a number, and `$x`, bytes in hexadecimal.
forms! {
    'D' {
        Locality "locality $w"
        Announce "name $N"
        Name "name $N : $K @ $*w"
        Corr "corr $L ==> $L"
        CorrEach "corr<i> $L ==> $L"
        Counter "counter $N @ a"
        Struct "struct $N { $*F }"
        Enum "enum $N { $*V }"
        Alias "type $w = $T"
        Predicate "predicate $w($w) = $P"
        Func "func $w($w) = $A"
        Odh "odh $N : $N, $N -> $B"
        Def "def $N($*F) @ a requires $P : $T = {\n$E\n}"
    }
    'F' { Field "$w : $T" }
    'V' { Bare "| $w" Carrying "| $w ($T)" }
    'N' { Plain "$w" At "$w<$w>" Over "$w[z]" Derived "KDF<$*G;$n;($K)>($A, $A, $A)" }
    'I' { Item "$w" ItemAt "$w<session $w>" ItemOver "$w[$A]" }
    'K' {
        Nonce "nonce"
        ShortNonce "nonce |tag|"
        Dh "DH"
        EncKey "enckey $T"
        AeadKey "st_aead $T aad h. $P nonce $w"
        MacKey "mackey $T"
        SigKey "sigkey $T"
        PkeKey "pkekey $T"
        SaltKey "kdf $B"
        IkmKey "dualkdf $B"
    }
    'B' { Table "{other info. $*R}" }
    'R' { Row "$P -> $*O" }
    'O' { Strict "strict ($K)" Public "public ($K)" Unmarked "($K)" }
    'G' { NonceKind "nonce" ShortKind "nonce |tag|" EncKind "enckey" MacKind "mackey" KdfKind "kdfkey" }
    'H' { Hint "$n" OdhHint "odh $N[$n]" }
    'L' { Adv "adv" Of "[$N]" Join "($L /\\ $L)" }
    'T' {
        UnitType "Unit"
        Ghost "Ghost"
        Data "Data<$L>"
        Measured "Data<$L, |$L|>"
        Sized "Data<$L> |$n|"
        Bool "Bool<$L>"
        Const "Const($x)"
        Optional "Option $T"
        NameOf "Name($N)"
        SecName "SecName($N)"
        PubName "PubName($N)"
        PointOf "dhpk($N)"
        Refined "($w : $T {$P})"
        Either "(if $P then $T else $T)"
        Exists "(exists $w. $T)"
        WithNonce "[count] $T"
        Declared "$I"
    }
    'P' {
        Truth "True"
        Falsity "False"
        Sec "sec($N)"
        Corrupt "corr($N)"
        Same "$A == $A"
        Differs "$A != $A"
        Not "!($P)"
        And "($P /\\ $P)"
        Or "($P \\/ $P)"
        Implies "($P ==> $P)"
        Happened "happened($N($*A))"
        Aad "aad($N)[$A]"
        InOdh "in_odh($A, $A, $A)"
        Holds "$w[$A]"
        ForAll "(forall $w:idx. $P)"
        ForSome "(exists $w:idx. $P)"
    }
    'A' {
        Hex "$x"
        Number "$n"
        Unit "()"
        True "true"
        False "false"
        Get "get($N)"
        GetVk "get_vk($N)"
        GetEncPk "get_encpk($N)"
        Concat "($A ++ $A)"
        Xor "xor($A, $A)"
        Hash "crh($A)"
        Length "length($A)"
        Plus "plus($A, $A)"
        Eq "eq($A, $A)"
        CheckNonce "checknonce($A, $A)"
        Both "andb($A, $A)"
        Negate "notb($A)"
        Point "dhpk($A)"
        Combine "dh_combine($A, $A)"
        IsPoint "is_group_elem($A)"
        Just "Some($A)"
        Nothing "None()"
        Is "$w?($A)"
        GhostKdf "gkdf<$*G;$n>($A, $A, $A)"
        Apply "$I($*A)"
        Var "$w"
    }
    'M' { BareArm "| $w => {\n$E\n}" Arm "| $w $w => {\n$E\n}" }
    'E' {
        Let "let $w = $E in\n$E"
        LetTyped "let $w : $T = $E in\n$E"
        LetGhost "let ghost $w = $A in\n$E"
        Input "input $w in\n$E"
        Output "output $A"
        If "if $A then {\n$E\n} else {\n$E\n}"
        Guard "guard $A in\n$E"
        Parse "parse $A as $I($*w) in {\n$E\n} otherwise {\n$E\n}"
        Open "parse $A as $I($*w) in {\n$E\n}"
        Case "case $A {\n$*M\n}"
        CaseAs "case $A as $I {\n$*M\notherwise => {\n$E\n}\n}"
        Call "call $N($*A)"
        Assert "assert ($P)"
        Proof "proof {\n$E\n}"
        Pack "pack<$w>($E)"
        Unpack "unpack $w, $w = $A in\n$E"
        GetCounter "get_counter $N"
        IncCounter "inc_counter $N"
        Encrypt "aenc($A, $A)"
        Decrypt "adec($A, $A)"
        PkEncrypt "pkenc($A, $A)"
        PkDecrypt "pkdec($A, $A)"
        Seal "st_aead_enc<$N>($A, $A, $A)"
        Unseal "st_aead_dec($A, $A, $A, $A)"
        Mac "mac($A, $A)"
        MacVerify "mac_vrfy($A, $A, $A)"
        Sign "sign($A, $A)"
        Verify "vrfy($A, $A, $A)"
        Kdf "kdf<$*H;$*H;$*G;$n>($A, $A, $A)"
        Pure "$A"
    }
    // Wire formats and expansion. A seed's taste for a form goes by its position, so these come last.
    'D' { NameType "nametype $w = $X" }
    'X' { OwnTable "expandkey {info. $*R}" }
    'K' { IvNonce "nonce |12|" ExpandKey "$X" NamedKey "$w" }
    'G' { IvKind "nonce |12|" }
    'N' { Expanded "KDF_EXPAND<$*G;$n;($K)>($A, $A)" }
    'T' { Prefixed "Data<$L> |$A|" Varint "Varint<$L>" Padding "Zeros<$L>" }
    'A' {
        AtMost "at_most($A, $A)"
        Minus "minus($A, $A)"
        BitAnd "bit_and($A, $A)"
        BitOr "bit_or($A, $A)"
        FromBig "from_be($A)"
        FromLittle "from_le($A)"
        FromVarint "from_varint($A)"
        VarintLength "varint_length($A)"
        ToBig "to_be($A, $n)"
        ToLittle "to_le($A, $n)"
        ToVarint "to_varint($A)"
        Slice "slice($A, $A, $A)"
        Zeros "zeros($A)"
    }
    'E' { Expand "kdf_expand<$*H;$*G;$n>($A, $A)" }
}

impl Form {
    pub fn sort(self) -> char {
        FORMS[self as usize].1
    }

    pub fn template(self) -> &'static str {
        FORMS[self as usize].2
    }
}

/// A program, or any part of one. A program is a list of declarations.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    pub form: Form,
    /// Only a [`Form::Word`] has one.
    text: Option<Rc<str>>,
    pub parts: Vec<Node>,
}

/// Builds a node. A string stands for a word, and a vector for a list.
macro_rules! node {
    ($form:ident $(, $part:expr)*) => {
        $crate::tree::Node::new($crate::tree::Form::$form, vec![$($crate::tree::Node::from($part)),*])
    };
}
pub(crate) use node;

impl Node {
    pub fn new(form: Form, parts: Vec<Node>) -> Self {
        Self {
            form,
            text: None,
            parts,
        }
    }

    pub fn sort(&self) -> char {
        self.form.sort()
    }

    /// The first word in this node: for a declaration or a use of one, its name.
    pub fn word(&self) -> &str {
        match (&self.text, self.parts.first()) {
            (Some(text), _) => text,
            (None, Some(first)) => first.word(),
            (None, None) => "",
        }
    }

    pub fn number(&self) -> usize {
        self.word().parse().unwrap_or(0)
    }

    pub fn bytes(&self) -> Vec<u8> {
        let digits = self.word();
        (2..digits.len())
            .step_by(2)
            .filter_map(|at| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok())
            .collect()
    }

    pub fn hex(bytes: &[u8]) -> Self {
        let digits: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        Self::from(&*format!("0x{digits}"))
    }

    /// This node and all below it, parents first.
    pub fn all(&self) -> Vec<&Node> {
        let (mut found, mut pending) = (Vec::new(), vec![self]);
        while let Some(node) = pending.pop() {
            found.push(node);
            pending.extend(node.parts.iter().rev());
        }
        found
    }

    pub fn any(&self, test: &impl Fn(&Node) -> bool) -> bool {
        test(self) || self.parts.iter().any(|part| part.any(test))
    }

    pub fn mentions(&self, word: &str) -> bool {
        self.any(&|node| node.text.as_deref() == Some(word))
    }

    /// A copy in which `change` has replaced the nodes for which it gives something.
    pub fn rewritten(&self, change: &impl Fn(&Node) -> Option<Node>) -> Node {
        change(self).unwrap_or_else(|| Self {
            form: self.form,
            text: self.text.clone(),
            parts: self
                .parts
                .iter()
                .map(|part| part.rewritten(change))
                .collect(),
        })
    }

    /// A copy with `new` in the place of `old`, which is a node of this very tree.
    pub fn with(&self, old: &Node, new: &Node) -> Node {
        self.rewritten(&|node| std::ptr::eq(node, old).then(|| new.clone()))
    }

    /// A copy with `atom` for each use of `variable`.
    pub fn substituted(&self, variable: &str, atom: &Node) -> Node {
        self.rewritten(&|node| {
            (node.form == Form::Var && node.word() == variable).then(|| atom.clone())
        })
    }
}

impl Index<usize> for Node {
    type Output = Node;

    fn index(&self, position: usize) -> &Node {
        &self.parts[position]
    }
}

impl From<&str> for Node {
    fn from(text: &str) -> Self {
        Self {
            form: Form::Word,
            text: Some(text.into()),
            parts: Vec::new(),
        }
    }
}

impl From<usize> for Node {
    fn from(number: usize) -> Self {
        Self::from(&*number.to_string())
    }
}

impl From<Vec<Node>> for Node {
    fn from(items: Vec<Node>) -> Self {
        Self::new(Form::List, items)
    }
}

impl From<&Node> for Node {
    fn from(node: &Node) -> Self {
        node.clone()
    }
}
