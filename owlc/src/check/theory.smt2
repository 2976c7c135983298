; What the checker takes for granted about byte strings. It is trusted.
;
; `Bytes` stands for the values that arise in a run against an efficient
; adversary. Among those, the equations below fail only with negligible
; probability. Injectivity is stated through inverse functions, which cost one
; instance for each term in place of one for each pair.

(set-option :global-declarations true)
(set-option :auto_config false)
(set-option :smt.mbqi false)
(set-option :smt.case_split 3)

(declare-sort Bytes 0)
(declare-sort Index 0)

; True of everything. Asserting it brings a term to the solver's attention.
(declare-fun occurs (Bytes) Bool)

(declare-fun size (Bytes) Int)
(assert (forall ((x Bytes)) (! (>= (size x) 0) :pattern ((size x)))))

(define-fun minimum ((a Int) (b Int)) Int (ite (< a b) a b))
; Numbers are natural, and the number of any other bytes is their value in big-endian order.
(declare-fun number (Int) Bytes)
(declare-fun number-of (Bytes) Int)
(assert (forall ((n Int)) (! (=> (>= n 0) (= (number-of (number n)) n)) :pattern ((number n)))))
(assert (forall ((x Bytes)) (! (>= (number-of x) 0) :pattern ((number-of x)))))

; Values of different origins differ.
(declare-datatypes ((Origin 0)) (((constant) (sampled) (public-key) (shared-secret) (derived))))
(declare-fun origin (Bytes) Origin)

(declare-fun literal (Int Int) Bytes)
(declare-fun literal-id (Bytes) Int)
(assert (forall ((id Int) (n Int)) (!
  (let ((x (literal id n)))
    (=> (>= n 0) (and (= (literal-id x) id) (= (size x) n) (= (origin x) constant))))
  :pattern ((literal id n)))))

; A name is its value. These tell which declaration it is from, and its indices.
(declare-fun declaration-of (Bytes) Int)
(declare-fun index-of (Bytes Int) Index)

; The adversary knows the corrupt names, and with a key all that lies below it.
(declare-fun corrupt (Bytes) Bool)
(declare-fun below (Bytes Bytes) Bool)
(assert (forall ((a Bytes) (b Bytes)) (!
  (=> (and (below a b) (corrupt b)) (corrupt a))
  :pattern ((below a b)))))
(assert (forall ((a Bytes) (b Bytes) (c Bytes)) (!
  (=> (and (below a b) (below b c)) (below a c))
  :pattern ((below a b) (below b c)))))
(declare-const top Bytes)
(assert (not (corrupt top)))

(declare-fun append (Bytes Bytes) Bytes)
(declare-fun take (Bytes Int) Bytes)
(declare-fun skip (Bytes Int) Bytes)
(assert (forall ((a Bytes) (b Bytes)) (!
  (let ((x (append a b)))
    (and (= (size x) (+ (size a) (size b))) (= (take x (size a)) a) (= (skip x (size a)) b)))
  :pattern ((append a b)))))

(declare-fun variant (Int Bytes) Bytes)
(declare-fun tag (Bytes) Int)
(declare-fun payload (Bytes) Bytes)
(assert (forall ((n Int) (a Bytes)) (!
  (let ((x (variant n a))) (and (= (tag x) n) (= (payload x) a) (= (size x) (+ 1 (size a)))))
  :pattern ((variant n a)))))

(declare-fun exclusive-or (Bytes Bytes) Bytes)
(assert (forall ((a Bytes) (b Bytes)) (!
  (let ((x (exclusive-or a b)))
    (and (= x (exclusive-or b a)) (= (size x) (minimum (size a) (size b)))))
  :pattern ((exclusive-or a b)))))
(assert (forall ((a Bytes) (b Bytes)) (!
  (=> (<= (size a) (size b)) (= (exclusive-or (exclusive-or a b) b) a))
  :pattern ((exclusive-or (exclusive-or a b) b)))))

; The operators. Where running code would halt, each has some value of the usual length.
(define-fun difference ((a Int) (b Int)) Int (ite (<= a b) 0 (- a b)))
(declare-fun bit-and (Int Int) Int)
(declare-fun bit-or (Int Int) Int)
(assert (forall ((a Int) (b Int)) (!
  (=> (and (>= a 0) (>= b 0)) (<= 0 (bit-and a b) (minimum a b)))
  :pattern ((bit-and a b)))))
(assert (forall ((a Int) (b Int)) (!
  (=> (and (>= a 0) (>= b 0)) (and (<= a (bit-or a b)) (<= b (bit-or a b) (+ a b))))
  :pattern ((bit-or a b)))))
(define-fun fits ((n Int) (width Int)) Bool
  (<= 0 n (ite (<= width 0) 0 (ite (= width 1) 255 (ite (= width 2) 65535 (ite (= width 3) 16777215
    (ite (< width 8) 4294967295 18446744073709551615)))))))
(declare-fun to-big (Int Int) Bytes)
(declare-fun to-little (Int Int) Bytes)
(declare-fun from-little (Bytes) Int)
(assert (forall ((n Int) (width Int)) (!
  (let ((x (to-big n width)))
    (=> (>= width 0) (and (= (size x) width) (=> (fits n width) (= (number-of x) n)))))
  :pattern ((to-big n width)))))
(assert (forall ((n Int) (width Int)) (!
  (let ((x (to-little n width)))
    (=> (>= width 0) (and (= (size x) width) (=> (fits n width) (= (from-little x) n)))))
  :pattern ((to-little n width)))))
(assert (forall ((x Bytes)) (! (>= (from-little x) 0) :pattern ((from-little x)))))
(declare-fun to-varint (Int) Bytes)
(declare-fun from-varint (Bytes) Int)
(declare-fun varint-length (Bytes) Int)
(assert (forall ((n Int)) (!
  (let ((x (to-varint n)))
    (and (= (size x) (varint-length x)) (=> (<= 0 n 4611686018427387903) (= (from-varint x) n))))
  :pattern ((to-varint n)))))
(assert (forall ((x Bytes)) (! (>= (from-varint x) 0) :pattern ((from-varint x)))))
(assert (forall ((x Bytes)) (! (<= 1 (varint-length x) 8) :pattern ((varint-length x)))))
(declare-fun slice (Bytes Int Int) Bytes)
(assert (forall ((x Bytes) (start Int) (n Int)) (!
  (=> (>= n 0) (= (size (slice x start n)) n))
  :pattern ((slice x start n)))))
(declare-fun zeros (Int) Bytes)
(assert (forall ((n Int)) (! (=> (>= n 0) (= (size (zeros n)) n)) :pattern ((zeros n)))))

; The hash has no collisions.
(declare-fun crh (Bytes) Bytes)
(declare-fun preimage (Bytes) Bytes)
(assert (forall ((a Bytes)) (!
  (let ((x (crh a)))
    (and (= (size x) 32) (= (preimage x) a) (=> (= (origin a) constant) (= (origin x) constant))))
  :pattern ((crh a)))))

; `n` bytes of HKDF's output, from `offset`. Collisions are ruled out only for
; full-size outputs, and among salts of one length, because HMAC pads its key.
; A whole block of output is the hash of 96 bytes.
(declare-fun kdf (Bytes Bytes Bytes Int Int) Bytes)
(declare-fun salt-of (Bytes Int) Bytes)
(declare-fun ikm-of (Bytes) Bytes)
(declare-fun info-of (Bytes) Bytes)
(declare-fun offset-of (Bytes) Int)
(assert (forall ((salt Bytes) (ikm Bytes) (info Bytes) (offset Int) (n Int)) (!
  (let ((x (kdf salt ikm info offset n)))
    (and (=> (>= n 0) (= (size x) n))
         (=> (>= n 16)
             (or (= (origin x) derived)
                 (and (= (origin x) constant) (= (origin salt) constant) (= (origin ikm) constant))))
         (=> (>= n 32)
             (and (= (salt-of x (size salt)) salt) (= (ikm-of x) ikm) (= (info-of x) info)
                  (= (offset-of x) offset)))
         (=> (and (= n 32) (= (mod offset 32) 0)) (= (size (preimage x)) 96))))
  :pattern ((kdf salt ikm info offset n)))))

; The same of HKDF-Expand alone, whose key is in the place of the salt. A program may compute
; that key from a salt and an IKM, so nothing says that its outputs differ from those above.
(declare-fun expand (Bytes Bytes Bytes Int Int) Bytes)
(assert (forall ((key Bytes) (empty Bytes) (info Bytes) (offset Int) (n Int)) (!
  (=> (>= n 0) (= (size (expand key empty info offset n)) n))
  :pattern ((expand key empty info offset n)))))

; Stands for an output of under 16 bytes where its corruption is meant. Nothing
; ties it to the value, because short outputs collide.
(declare-fun derivation (Bytes Bytes Bytes Int Int) Bytes)
(declare-fun expansion (Bytes Bytes Bytes Int Int) Bytes)

; X25519. An exponent is a name of type DH, and `in-group` holds of 32 bytes that
; encode a point whose order is not small. Several of those give the same results:
; the top bit is ignored, the rest is reduced, and a clamped exponent removes any
; part of small order. `canonical` is the one among them that is reduced and of
; prime order, and a result determines no more of its point than that.
(declare-fun is-exponent (Bytes) Bool)
(declare-fun in-group (Bytes) Bool)
(declare-fun canonical (Bytes) Bytes)
(declare-fun dhpk (Bytes) Bytes)
(declare-fun dh (Bytes Bytes) Bytes)
(declare-fun exponent-of (Bytes) Bytes)
(declare-fun root (Bytes Bytes) Bytes)
(declare-fun logarithm (Bytes Bytes) Bytes)
(declare-fun one-factor (Bytes) Bytes)
(declare-fun other-factor (Bytes) Bytes)
(assert (forall ((x Bytes)) (! (=> (in-group x) (= (size x) 32)) :pattern ((in-group x)))))
(assert (forall ((a Bytes)) (!
  (let ((x (dhpk a)))
    (and (= (size x) 32)
         (=> (is-exponent a)
             (and (in-group x) (= (canonical x) x) (= (exponent-of x) a) (= (origin x) public-key)))))
  :pattern ((dhpk a)))))
(assert (forall ((point Bytes) (a Bytes)) (!
  (let ((x (dh point a)))
    (and (= (size x) 32)
         (=> (and (in-group point) (is-exponent a))
             (and (in-group x) (= (canonical x) x)
                  (= (root x a) (canonical point)) (= (logarithm x (canonical point)) a)))))
  :pattern ((dh point a)))))
(assert (forall ((a Bytes) (b Bytes)) (!
  (let ((x (dh (dhpk a) b)))
    (=> (and (is-exponent a) (is-exponent b))
        (and (= x (dh (dhpk b) a))
             (= (origin x) shared-secret)
             (or (and (= (one-factor x) a) (= (other-factor x) b))
                 (and (= (one-factor x) b) (= (other-factor x) a))))))
  :pattern ((dh (dhpk a) b)))))

(declare-fun vk (Bytes) Bytes)
(declare-fun encpk (Bytes) Bytes)
(assert (forall ((a Bytes)) (! (= (size (vk a)) 32) :pattern ((vk a)))))
(assert (forall ((a Bytes)) (! (= (size (encpk a)) 32) :pattern ((encpk a)))))
; Of a key and a ciphertext: whether a well-typed `pkenc` made it.
(declare-fun honest-ciphertext (Bytes Bytes) Bool)
