#pragma once

#include "filter/code_point_set.h"

// The character properties that normal forms depend on and that Unicode may change in a later
// version. They are part of the file format and must never be updated.
//
// Each set has a domain. Its ranges are merged across code points outside the domain, for which
// contains() is therefore meaningless.
namespace bloomgate::filter::unicode {

/// A text may be long, so the bitmap covers planes 0 and 1.
using TextSet = CodePointSet<0x20000>;
using HostSet = CodePointSet<0x800>;

// Unicode 15.0.

/// Domain: all code points.
extern const TextSet kAssigned;
/// General category Mn or Mc. Domain: kAssigned.
extern const TextSet kMarks;

// UTS 46 for Unicode 14.0, without the STD3 rules.

/// Domain: kAssigned.
extern const HostSet kHostDisallowed;
/// Domain: kAssigned without kHostDisallowed.
extern const HostSet kHostIgnored;

// Domain: the code points that UTS 46 allows in a label after mapping.

/// General category Me.
extern const HostSet kEnclosingMarks;
/// DISALLOWED in IDNA2008 for Unicode 12.0: symbols, punctuation and emoji.
extern const HostSet kIdna2008Disallowed;
/// UNASSIGNED in IDNA2008 for Unicode 12.0. The domain excludes kIdna2008Disallowed.
extern const HostSet kIdna2008Unassigned;

// Unicode 14.0. Domain: the same, without the last two sets.

/// Bidi class R or AL.
extern const HostSet kRightToLeft;
/// Bidi class AN.
extern const HostSet kArabicNumbers;
/// Bidi class EN.
extern const HostSet kEuropeanNumbers;
/// Bidi class ES, CS, ET, ON or BN.
extern const HostSet kBidiNeutrals;
/// Bidi class L. The domain is restricted to kMarks, whose other members have the class NSM.
extern const HostSet kLeftToRightMarks;
/// Joining type L or D.
extern const HostSet kLeftJoining;
/// Joining type R or D.
extern const HostSet kRightJoining;
/// Joining type T, although the bidi class is not NSM. All of class NSM have that type.
extern const HostSet kOtherTransparent;

}  // namespace bloomgate::filter::unicode
