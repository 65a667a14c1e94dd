/* Hidden visibility keeps the internals in. This also hides the standard library's templates. */
{
  global:
    _ZN4tbuf*;
    _ZNK4tbuf*;
    _ZT[ISV]N4tbuf*;
  local:
    *;
};
