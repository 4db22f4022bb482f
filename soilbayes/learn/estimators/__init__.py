"""The four families of learners of Dou and Yang (2018), as scikit-learn regressors."""
